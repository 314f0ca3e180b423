"""The English words by which a model's reply is read."""

import re

from nl2sql_catalog.words import stems

SQL_WORDS = frozenset(
    stems(
        """select distinct join left right inner using group order having limit like between exists
        union except intersect null case else end desc asc count number num total sum avg average
        mean max maximum min minimum highest lowest most least largest smallest oldest youngest
        first last top unique different current date time year month day interval round length
        name"""
    )
)
"""The stems that a query may use without any table speaking of them."""

_DECLINES = re.compile(
    r"\b(cannot|can.t|unable to|not possible to|impossible to) (be )?(answer|determin)",
    re.IGNORECASE,
)


def declines(prose: str) -> bool:
    """True if the text says that the question cannot be answered."""
    return bool(_DECLINES.search(prose))
