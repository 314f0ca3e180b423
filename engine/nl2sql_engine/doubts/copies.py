"""Finds SQL that reads a stale copy of a table."""

from collections.abc import Iterator, Sequence

from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.schema import TableName
from nl2sql_catalog.words import has_name, split_words
from nl2sql_engine.doubts.doubt import Doubt


def stale_reads(
    tables: Sequence[TableName], retriever: Retriever, question: str
) -> Iterator[Doubt]:
    for table in filter(retriever.is_stale, tables):
        # A name of one word, such as customers, is in the question whichever table is meant.
        is_named = len(split_words(table.name)) > 1 and has_name(question, table.name)
        if not (is_named or has_name(question, str(table))):
            original = retriever.catalog.copies[table].original
            text = f"the SQL reads {table.name}, which is likely a stale copy of {original.name}"
            yield Doubt(text, f"Read {original.name} instead.", is_grave=False)
