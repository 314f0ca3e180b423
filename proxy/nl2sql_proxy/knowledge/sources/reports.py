"""Drafts examples from saved reports, which are SQL files of one query each."""

import re
from pathlib import Path

from sqlglot import exp

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.profiling.personal_data import has_personal_content, is_personal_name
from nl2sql_engine.databases.parsing import readings
from nl2sql_lab.evaluation.records import read_text
from nl2sql_proxy.knowledge.entries import ExampleEntry
from nl2sql_proxy.knowledge.sources.collection import Collection

_HEADING = re.compile(r"(?:\s*+(?:--[^\n]*+|/\*.*?\*/))*+", re.DOTALL).match
_TITLE = re.compile(r"(?im)^\W*(?:question|title|name|report)\s*:\s*(.*?)[\s*/]*$").search

_IS_NO_TITLE = re.compile(r"(?i)[:=©]|^(select|with|copyright|licen[cs]e|todo|fixme)\b").search


def add_report(file: Path, collection: Collection) -> None:
    with collection.listing_failure(str(file)):
        text = read_text(file)
        heading = found[0] if (found := _HEADING(text)) else ""
        sql = text.removeprefix(heading).strip().rstrip(";").strip()
        context = collection.checker.context
        if (query := next(readings(sql, context.dialect), (None,))[0]) is None:
            raise BadInput("it has a syntax error, parameters, Jinja, or several statements")
        if _may_quote_secrets(query, collection):
            raise BadInput("it may quote personal or protected data; add it by hand, with roles")
        collection.add(str(file), ExampleEntry(question=_question(heading, file), sql=sql))


def _may_quote_secrets(query: exp.Expr, collection: Collection) -> bool:
    """Judges a query's constants, since everyone who may run an example may read its text."""
    tables = list(filter(None, map(collection.checker.context.table, query.find_all(exp.Table))))
    sensitive = {
        column.name.lower()
        for table in tables
        for column in table.columns
        if table.protected
        or (table.name, column.name) in collection.personal
        or is_personal_name(table.name.name, column.name)
    }
    is_protected = any(table.protected for table in tables)
    for constant in query.find_all(exp.Literal):
        test = constant.find_ancestor(exp.Predicate, exp.Case)
        if test and any(column.name.lower() in sensitive for column in test.find_all(exp.Column)):
            return True
        if constant.is_string and (is_protected or has_personal_content([constant.name])):
            return True
    return False


def _question(heading: str, file: Path) -> str:
    """Returns the title in the opening comment, or else the file's name."""
    if (title := _TITLE(heading)) and title[1]:
        return title[1]
    lines = [line for raw in heading.splitlines() if (line := raw.strip(" \t-*/="))]
    if lines and not _IS_NO_TITLE(lines[0]):
        return lines[0]
    return " ".join(re.sub(r"^\d{1,3}[\W_]|[_-]", " ", file.stem).split())
