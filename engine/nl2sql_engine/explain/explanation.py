"""What EXPLAIN ASK says of an answer's SQL."""

import re

from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.explain.wording.query import in_plain_words
from nl2sql_engine.memory.broken_pins import BROKEN
from nl2sql_engine.memory.history import AskedQuestion
from nl2sql_engine.memory.pin_admin import SIMILAR
from nl2sql_engine.memory.pins import REPORTED, Pin
from nl2sql_engine.memory.recall import FoundSql
from nl2sql_engine.templates.binding import literals_of

# A flag's own words may name a definition, or give a reason, that the caller may not see.
_FLAGGED = (
    "a definition that this SQL rests on has changed since it was pinned. "
    "Check it, and teach or forget the question."
)
_LENDER_GONE = (
    "this SQL was borrowed from a paraphrase, whose answer or definitions have changed since. "
    "Teach this question, or forget it to get new SQL."
)
_REPORTED = "someone has reported this answer as wrong, and an admin has yet to look at it."
_SIMILAR = (
    "a similar question has since been given other, verified SQL. "
    "Check this answer, and teach or forget the question."
)


def explain(asked: AskedQuestion, found: FoundSql, dialect: Dialect, model: str) -> dict[str, str]:
    """Returns the items of EXPLAIN ASK that describe the SQL, each with its detail."""
    checked, pin = found.checked, found.pin
    written = found.picked_by or pin
    used = [label for label, is_used in pin.definitions.items() if is_used]
    published = f"published to {pin.published_to}" if pin.published_to else ""
    picker = ", which the model picked" if found.picked_by else ""
    literals = literals_of(pin.parameters, found.values, dialect) if found.values else {}
    reading, _, others = written.reading.partition("\n")
    is_of_other_model = written.model not in ("", model) and not written.is_verified
    other_model = f"{written.model}. Forget the question to get new SQL."
    given = {
        "question": asked.question if asked.before else "",
        "sql": checked.sql,
        "meaning": _meaning(found, dialect),
        "template": pin.question + picker if pin.parameters and not asked.values else "",
        "values": "; ".join(f"{name} = {', '.join(own)}" for name, own in literals.items()),
        "reading": reading,
        "other readings": others,
        "model": other_model if is_of_other_model else "",
        "definitions": ", ".join(used),
        "warning": " Also, ".join(warnings_about(asked, found)),
        "verified": published or (f"taught by {pin.author}" if pin.is_verified else ""),
        "confidence": "" if written.confidence is None else f"{written.confidence:.2f}",
        "pin": str(pin.id or ""),
    }
    tables = ", ".join(map(str, checked.tables))
    return {item: detail for item, detail in given.items() if detail} | {"tables": tables}


def warnings_about(asked: AskedQuestion, found: FoundSql) -> list[str]:
    pin = found.pin
    ignored = [label for label, is_used in pin.definitions.items() if not is_used]
    warnings = [f"the SQL does not follow the {label} as it is defined." for label in ignored]
    warnings += [f"{doubt}." for doubt in found.new_doubts or (found.picked_by or pin).doubts]
    warnings += filter(None, [_warning_of_flag(pin)])
    if asked.rests_on_new_sql:
        warnings.append(
            "the question before had no stored SQL, so that was written anew. Check it."
        )
    return warnings


def _meaning(found: FoundSql, dialect: Dialect) -> str:
    """Words a template once for all its values, since that takes longer than answering with it."""
    if not found.pin.parameters:
        return in_plain_words(found.checked.sql, dialect.sqlglot)
    words = in_plain_words(found.pin.sql, dialect.sqlglot)
    return re.sub(r"%\((\w+)\)s", r":\1", words)  # As sqlglot writes a placeholder for PostgreSQL.


def _warning_of_flag(pin: Pin) -> str:
    if not pin.flag or pin.flag.startswith(BROKEN):  # Its SQL has just been found to fit.
        return ""
    if pin.flag.startswith((REPORTED, SIMILAR)):
        return _REPORTED if pin.flag.startswith(REPORTED) else _SIMILAR
    return _LENDER_GONE if pin.origin == "paraphrase" else _FLAGGED
