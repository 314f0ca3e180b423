"""Finds columns that refer to one of several tables, such as `subject_id` by `subject_type`."""

from collections.abc import Collection

from nl2sql_catalog.schema import Column, Table
from nl2sql_catalog.words import split_words, stem

DISCRIMINATOR_WORDS = frozenset(["type", "kind", "class", "model", "table", "entity"])


def discriminator(table: Table, column: Column, table_words: Collection[str]) -> Column | None:
    """Returns the column that says which table this one refers to, if there is one.

    `table_words` are the stems of the last words of all tables' names.
    """
    *subject, last = split_words(column.name) or [""]
    if last != "id" or not subject:
        return None
    if any(column.name in key.columns and not key.inferred for key in table.foreign_keys):
        return None
    for other in table.columns:
        *own, kind = split_words(other.name) or [""]
        if own == subject and kind in DISCRIMINATOR_WORDS:
            # Beside a table of products, product_type is more often a property of the product.
            values = (split_words(value)[-1:] for value in other.values + other.labels)
            named = [stem(word) in table_words for words in values for word in words]
            if stem(subject[-1]) not in table_words or not named or any(named):
                return other
    return None
