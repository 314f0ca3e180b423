"""The way in which sources other than the database itself take part in retrieval."""

from collections.abc import Iterable, Sequence

from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Fact, ForeignKey, Table, TableName

RULE, OBSERVED = "knowledge file", "queries"
"""The sources of the facts that a supplement adds."""


class Supplement:
    """What a knowledge file and people's queries add to the index. This one adds nothing."""

    def rules(self, table: Table, visibility: Visibility) -> Iterable[Fact]:
        """Returns the facts that every model gets."""
        return ()

    def observations(self, table: Table, visibility: Visibility) -> Iterable[Fact]:
        """Returns the facts that a strong model gets."""
        return ()

    def keys(self, table: Table, visibility: Visibility) -> Iterable[ForeignKey]:
        return ()

    def penalty(self, table: TableName) -> float:
        """Returns what is taken from a table's score. A negative one ranks it up."""
        return 0

    def is_live(self, table: TableName) -> bool:
        """True if reports are known to read the table."""
        return False

    def needed_with(self, core: Sequence[TableName], visibility: Visibility) -> Sequence[TableName]:
        """Returns further tables that a query on the likeliest ones will probably need."""
        return ()
