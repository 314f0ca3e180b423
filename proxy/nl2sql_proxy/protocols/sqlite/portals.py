"""A session's transaction, cursors and settings, which live here since the file never changes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError, NotSupported, OverLimit
from nl2sql_engine.databases.lexer import Token
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.messages import Bind
from nl2sql_proxy.protocols.postgres.state import IDLE, IN_TRANSACTION
from nl2sql_proxy.protocols.sqlite.copy import read_copy
from nl2sql_proxy.protocols.sqlite.executor import NO_VALUES, Executor, Prepared
from nl2sql_proxy.protocols.sqlite.pg_types import TEXT
from nl2sql_proxy.protocols.sqlite.result import Formats, Result, Spool
from nl2sql_proxy.protocols.sqlite.translation import tokens_of
from nl2sql_proxy.protocols.sqlite.variables import Variables

MOST_PORTALS = 200
_STATUS_AFTER = {
    "begin": IN_TRANSACTION,
    "start": IN_TRANSACTION,
    **dict.fromkeys(["commit", "end", "rollback", "abort"], IDLE),
}
_COMMANDS = {
    *_STATUS_AFTER,
    "",
    "savepoint",
    "release",
    "set",
    "reset",
    "discard",
    "deallocate",
    "close",
    "unlisten",
    "copy",
    "move",
}
_FORWARD = re.compile(r"(?:forward )?(?:(\d+|all|next) )?(?:from |in )?").fullmatch


@dataclass
class Portal:
    """A bound statement or a cursor, with its result."""

    prepared: Prepared
    bind: Bind
    result: Result | None = None
    formats: Formats = ()
    verb: bytes = b"SELECT"
    most: int | None = None
    """How many rows a FETCH takes from its cursor's result."""
    hold: bool = False

    def close(self) -> None:
        if self.result and self.verb != b"FETCH":
            self.result.close()


class Portals:
    """The prepared statements, portals and transaction status of one session."""

    def __init__(self, executor: Executor, variables: Variables) -> None:
        self.status = IDLE
        self.statements: dict[bytes, Prepared] = {}
        self._open: dict[bytes, Portal] = {}
        self._executor = executor
        self._variables = variables

    def find(self, name: bytes) -> Portal:
        if name not in self._open:
            raise Nl2sqlError(
                f'portal "{name.decode(errors="replace")}" does not exist', sqlstate="34000"
            )
        return self._open[name]

    def close(self, name: bytes) -> None:
        if portal := self._open.pop(name, None):
            portal.close()

    def close_all(self, *, held_too: bool = True) -> None:
        for name in [name for name, portal in self._open.items() if held_too or not portal.hold]:
            self.close(name)

    async def describe(self, prepared: Prepared) -> bytes:
        tokens = _leading_tokens(prepared)
        if prepared.statement.cursor:
            await self._executor.describe(prepared)  # For the types of its parameters.
            prepared.promised = None
        parameters = messages.message(
            tags.PARAMETER_DESCRIPTION, messages.type_list(prepared.types)
        )
        if prepared.statement.cursor or _verb(tokens) in _COMMANDS:
            return parameters + messages.NO_DATA
        if own := self._own_rows(Portal(prepared, NO_VALUES), tokens):
            return parameters + own.description((), self._variables.codec)
        return await self._executor.describe(prepared)

    async def bind(self, prepared: Prepared, bind: Bind) -> Portal:
        """Binds a statement. A query runs now, since only its values tell its columns' types."""
        self.close(bind.portal)
        if len(self._open) >= MOST_PORTALS:
            raise OverLimit(f"{MOST_PORTALS} cursors are open", hint="Close some.")
        portal, tokens = (
            Portal(prepared, bind, formats=bind.result_formats),
            _leading_tokens(prepared),
        )
        if not (prepared.statement.cursor or _verb(tokens) in _COMMANDS):
            portal.result = self._own_rows(portal, tokens) or await self._executor.run(
                prepared, bind
            )
        self._open[bind.portal] = portal
        return portal

    async def execute(self, portal: Portal, max_rows: int = 0) -> Iterator[bytes]:
        """Returns all the messages of a portal's reply."""
        statement, tokens = portal.prepared.statement, _leading_tokens(portal.prepared)
        if portal.result:
            return self._rows(portal, portal.result, max_rows)
        if cursor := statement.cursor:
            result = await self._executor.run(portal.prepared, portal.bind)
            self.close(name := self._name(tokens_of(cursor.name)[0]))
            self._open[name] = replace(
                portal, result=result, formats=[cursor.binary], hold=cursor.hold
            )
            return iter([messages.command_complete(b"DECLARE CURSOR")])
        if _verb(tokens) == "copy":
            return await self._copy(portal)
        tag = self._command(tokens)
        return iter(
            [messages.command_complete(tag) if tag else messages.message(tags.EMPTY_QUERY_RESPONSE)]
        )

    def _rows(self, portal: Portal, result: Result, max_rows: int) -> Iterator[bytes]:
        count, codec = 0, self._variables.codec
        while count != portal.most and (row := result.next_row(portal.formats, codec)):
            yield row
            if (count := count + 1) == max_rows:
                portal.most = portal.most and portal.most - count
                yield messages.message(tags.PORTAL_SUSPENDED)
                return
        portal.most = 0 if portal.verb == b"FETCH" else None
        yield messages.command_complete(portal.verb + b" %d" % count * (portal.verb != b"SHOW"))

    def _own_rows(self, portal: Portal, tokens: Sequence[Token]) -> Result | None:
        if _verb(tokens) == "fetch":
            cursor, portal.most = self._cursor(tokens)
            portal.verb, portal.formats = b"FETCH", portal.formats or cursor.formats
            return cursor.result
        portal.verb = b"SHOW" if _verb(tokens) == "show" else portal.verb
        if portal.verb == b"SHOW" and (setting := self._variables.show(tokens)):
            spool = Spool(setting[:1], [TEXT])
            spool.add([setting[1:]])
            return spool
        return None

    def _cursor(self, tokens: Sequence[Token]) -> tuple[Portal, int | None]:
        """Returns the cursor that a FETCH or MOVE names, and how many rows to take."""
        words = "".join(f"{token.text.lower()} " for token in tokens[1:-1])
        if not (found := _FORWARD(words)):
            raise NotSupported("a cursor on an SQLite file only moves forward", hint="Use FETCH n.")
        count = None if found[1] == "all" else int(found[1] if (found[1] or "").isdigit() else 1)
        return self.find(self._name(tokens[-1])), count

    async def _copy(self, portal: Portal) -> Iterator[bytes]:
        copies = []

        def unwrap(sql: str) -> str:
            copies.append(read_copy(sql, tokens_of(sql)))
            return copies[0].query

        spool = await self._executor.run_on_file(portal.prepared, portal.bind, unwrap)
        return copies[0].messages(spool, self._variables.codec)

    def _command(self, tokens: Sequence[Token]) -> bytes:
        verb, keys = _verb(tokens), [token.key for token in tokens]
        if verb in _STATUS_AFTER and "to" not in keys:
            self.status = IN_TRANSACTION if keys[-2:] == ["and", "chain"] else _STATUS_AFTER[verb]
            if _STATUS_AFTER[verb] == IDLE:
                self.close_all(held_too=False)
        elif verb in ("set", "reset"):
            self._variables.change(tokens)
        elif verb == "move":
            cursor, count = self._cursor(tokens)
            fetch = replace(cursor, verb=b"FETCH", most=count)
            assert cursor.result
            return b"MOVE %d" % (sum(1 for _ in self._rows(fetch, cursor.result, 0)) - 1)
        elif keys[-1:] == ["all"]:
            self._drop_all(verb)
            return {"close": b"CLOSE CURSOR"}.get(verb, verb.upper().encode()) + b" ALL"
        elif verb == "close":
            self.close(self._name(tokens[-1]))
            return b"CLOSE CURSOR"
        elif verb == "deallocate":
            self.statements.pop(self._name(tokens[-1]), None)
        return {"end": b"COMMIT", "abort": b"ROLLBACK", "start": b"START TRANSACTION"}.get(
            verb, verb.upper().encode()
        )

    def _drop_all(self, verb: str) -> None:
        if verb in ("close", "discard"):
            self.close_all()
        if verb in ("deallocate", "discard"):
            self.statements.clear()
        if verb == "discard":
            self._variables.reset()

    def _name(self, token: Token) -> bytes:
        name = token.name if token.kind == "name" else token.key
        return name.encode(self._variables.codec, "replace")


def _leading_tokens(prepared: Prepared) -> list[Token]:
    """Returns the tokens before a statement's first question, which counts as a SELECT."""
    first = prepared.statement.parts[0]
    before = first if isinstance(first, str) else ""
    return tokens_of(f"{before} SELECT" if prepared.statement.placeholders else before)


def _verb(tokens: Sequence[Token]) -> str:
    return tokens[0].key or tokens[0].text if tokens else ""
