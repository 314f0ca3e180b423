"""Opens our own connections, and words their failures for people."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import aiomysql
from pymysql.constants import CLIENT, COMMAND
from pymysql.protocol import FieldDescriptorPacket

from nl2sql_catalog.databases.batches import in_batches
from nl2sql_catalog.databases.mysql.errors import may_quote_value, server_error
from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.databases.tls import requires_tls, tls_context, wants_tls
from nl2sql_catalog.databases.withheld import value_withheld
from nl2sql_catalog.errors import CannotConnect, Nl2sqlError

CONNECT_SECONDS = 10
LONGEST_CONCATENATION = 2**24  # By default MySQL cuts GROUP_CONCAT short at 1,024 bytes.
_HINTS = {
    1044: "Check the database name. The login needs GRANT REFERENCES, SHOW VIEW ON database.*",
    1045: "Check the user and password in the URL (or MYSQL_PWD), and the account's host.",
    1049: "Check the database name in the URL.",
}


class _Driver(aiomysql.Connection):  # type: ignore[misc]
    must_use_tls = False

    async def _request_authentication(self) -> None:
        """The driver asks for TLS without looking whether the server offers it."""
        self.client_flag &= ~CLIENT.MULTI_STATEMENTS
        if not self.server_capabilities & CLIENT.SSL:
            if self.must_use_tls:
                raise ssl.SSLError(0, "the server does not offer TLS")
            self._ssl_context = None
            self.client_flag &= ~CLIENT.SSL
        await super()._request_authentication()

    async def describe(self, sql: str) -> list[str]:
        """Returns a query's column names by preparing it, which the driver cannot do.

        Running it under LIMIT 0 would not do, since MySQL still computes an aggregate.
        """
        await self._execute_command(COMMAND.COM_STMT_PREPARE, sql)
        statement, columns, parameters = (await self._read_packet()).read_struct("<x4sHH")
        await self._read_names(parameters)
        names = await self._read_names(columns)
        await self._execute_command(COMMAND.COM_STMT_CLOSE, statement)
        return names

    async def _read_names(self, count: int) -> list[str]:
        names = [(await self._read_packet(FieldDescriptorPacket)).name for _ in range(count)]
        if count:
            await self._read_packet()  # The end of the list.
        return names


class _QuietCursor(aiomysql.SSCursor):  # type: ignore[misc]
    async def _show_warnings(self, connection: object) -> None:
        """Skips the warnings: they can quote stored values, which must not reach the log."""


@dataclass
class Connection:
    """A connection of our own to MySQL or MariaDB, read-only from its first statement on."""

    url: ServerUrl
    driver: Any
    withholds_values: bool = False
    """True if errors may not quote a stored value."""

    @property
    def is_mariadb(self) -> bool:
        return "mariadb" in self.driver.server_version.lower()

    async def fetch(self, sql: str) -> list[Sequence[Any]]:
        return [row async for row in self.stream(sql)]

    async def stream(self, sql: str) -> AsyncIterator[Sequence[Any]]:
        with self._own_errors():
            cursor = await self.driver.cursor(_QuietCursor)
            await cursor.execute(sql)
            async for row in in_batches(cursor.fetchmany):
                yield row

    async def columns(self, sql: str) -> list[str]:
        with self._own_errors():
            return list(await self.driver.describe(sql))

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except aiomysql.MySQLError as error:
            if self.driver.closed or len(error.args) < 2:
                raise connection_failure(self.url, error) from error
            if self.driver._result:  # Or the driver would wait for the rest of the rows.
                self.driver._result.unbuffered_active = False
            failure = server_error(*error.args[:2])
            if self.withholds_values and may_quote_value(error.args[0]):
                failure = value_withheld(failure.sqlstate)
            raise failure from None


def time_limit(is_mariadb: bool, seconds: float) -> tuple[str, float]:
    """Returns the session variable that limits a statement's time, and its value."""
    if is_mariadb:
        return "max_statement_time", round(min(max(seconds, 0.001), 31_536_000), 3)
    return "max_execution_time", max(1, min(round(seconds * 1000), 2**32 - 1))


def with_timeout(sql: str, is_mariadb: bool, seconds: float, select_at: int = 0) -> str:
    """Returns the query with a time limit of its own. Its main SELECT starts at `select_at`."""
    name, value = time_limit(is_mariadb, seconds)
    if is_mariadb:
        return f"SET STATEMENT {name}={value} FOR {sql}"
    end = select_at + len("SELECT")
    return f"{sql[:end]} /*+ {name}({value}) */{sql[end:]}"


@asynccontextmanager
async def connect(
    url: ServerUrl, *, seconds: float, lock_seconds: float
) -> AsyncIterator[Connection]:
    driver = _Driver(
        host=url.host,
        port=url.port,
        unix_socket=url.socket_path,
        user=url.user,
        password=(url.password or "").encode().decode("latin-1"),  # It encodes them back so.
        db=url.database,
        charset="utf8mb4",
        autocommit=True,
        ssl=tls_context(url) if wants_tls(url) else None,
        program_name="nl2sql",
    )
    driver.must_use_tls = requires_tls(url)
    try:
        await asyncio.wait_for(driver._connect(), CONNECT_SECONDS)
    except (aiomysql.MySQLError, OSError, RuntimeError) as error:
        raise connection_failure(url, error) from error
    try:
        connection = Connection(url, driver)
        name, value = time_limit(connection.is_mariadb, seconds)
        await connection.fetch("SET SESSION TRANSACTION READ ONLY")
        await connection.fetch(
            f"SET {name}={value}, lock_wait_timeout={max(1, round(lock_seconds))}, "
            f"sql_select_limit={2**64 - 1}, group_concat_max_len={LONGEST_CONCATENATION}"
        )
        yield connection
    except BaseException:
        driver.close()
        raise
    await driver.ensure_closed()  # A server logs each connection that ends without a goodbye.


def connection_failure(url: ServerUrl, error: BaseException) -> Nl2sqlError:
    error = error.__cause__ or error
    number = error.args[0] if isinstance(error, aiomysql.MySQLError) else None
    reason = str(error.args[-1]) if error.args else "no answer in time"
    hint = _HINTS.get(number or 0, "Check the host and port in the URL, and that the server runs.")
    if isinstance(error, ssl.SSLError):
        hint = "Check sslmode (or ssl-mode) and sslrootcert (or ssl-ca) in the URL."
    return CannotConnect(
        f'cannot connect to database "{url.database}" at {url.server} as {url.user}: {reason}',
        hint=hint,
    )
