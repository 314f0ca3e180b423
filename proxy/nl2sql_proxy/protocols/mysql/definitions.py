"""SHOW CREATE TABLE, as a login with a policy sees it. Drivers read a table's columns from it."""

import re

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_engine.options import PolicyOptions, bare_name
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.packets import with_length

_COUNTER = re.compile(rb" AUTO_INCREMENT=\d+")


def without_secrets(row: bytes, policy: PolicyOptions, codec: str) -> bytes:
    """Removes the counter, which tells the table's size, and lines that name hidden columns."""
    table, definition, *others = (value or b"" for value in messages.read_row(row))
    hidden = [
        backticked(column).encode(codec, "replace")
        for owner, _, column in (name.lower().rpartition(".") for name in policy.hide)
        if bare_name(owner) == table.decode(codec, "replace").lower()
    ]
    first, *lines = _COUNTER.sub(b"", definition).split(b"\n")
    kept = [line for line in lines if not any(name in line.lower() for name in hidden)]
    definition = b"\n".join([first, *kept]).replace(b",\n)", b"\n)")
    return b"".join(map(with_length, [table, definition, *others]))
