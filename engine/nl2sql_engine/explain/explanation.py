"""What EXPLAIN ASK says of an answer's SQL."""

from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.explain.wording.query import in_plain_words
from nl2sql_engine.memory.history import AskedQuestion
from nl2sql_engine.memory.recall import FoundSql

# A flag's own words may name a definition that the caller may not see.
_FLAGGED = (
    "a definition that this SQL rests on has changed since it was pinned. "
    "Check it, and teach or forget the question."
)
_LENDER_GONE = (
    "this SQL was borrowed from a paraphrase, whose answer or definitions have changed since. "
    "Teach this question, or forget it to get new SQL."
)


def explain(asked: AskedQuestion, found: FoundSql, dialect: Dialect) -> dict[str, str]:
    """Returns the items of EXPLAIN ASK that describe the SQL, each with its detail."""
    checked, pin = found.checked, found.pin
    used = [label for label, is_used in pin.definitions.items() if is_used]
    ignored = [label for label, is_used in pin.definitions.items() if not is_used]
    warnings = [f"the SQL does not follow the {label} as it is defined." for label in ignored]
    warnings += [f"{doubt}." for doubt in found.new_doubts or pin.doubts]
    if pin.flag:
        warnings.append(_LENDER_GONE if pin.origin == "paraphrase" else _FLAGGED)
    if asked.rests_on_new_sql:
        warnings.append(
            "the question before had no stored SQL, so that was written anew. Check it."
        )
    published = f"published to {pin.published_to}" if pin.published_to else ""
    given = {
        "question": asked.question if asked.before else "",
        "sql": checked.sql,
        "meaning": in_plain_words(checked.sql, dialect.sqlglot),
        "reading": pin.reading,
        "definitions": ", ".join(used),
        "warning": " Also, ".join(warnings),
        "verified": published or (f"taught by {pin.author}" if pin.is_verified else ""),
        "confidence": "" if pin.confidence is None else f"{pin.confidence:.2f}",
        "pin": str(pin.id or ""),
    }
    tables = ", ".join(map(str, checked.tables))
    return {item: detail for item, detail in given.items() if detail} | {"tables": tables}
