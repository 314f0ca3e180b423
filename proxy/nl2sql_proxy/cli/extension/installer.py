"""Puts the extension into a database, and takes it out again."""

from __future__ import annotations

import logging
import re
import secrets
import time
from importlib.resources import files
from typing import TYPE_CHECKING, TypeAlias

import asyncpg

from nl2sql_catalog.errors import BadInput, Nl2sqlError, NotPermitted, Unavailable
from nl2sql_catalog.store.extensions import ExtensionRegistry
from nl2sql_proxy.protocols.postgres.extension import USER_PREFIX
from nl2sql_proxy.protocols.postgres.scram import Verifier

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]

log = logging.getLogger(__name__)

FUNCTIONS = (
    "nl2sql",
    "nl2sql_json",
    "nl2sql_ask",
    "nl2sql_teach",
    "nl2sql_forget",
    "nl2sql_flag",
    "nl2sql_examples",
    "nl2sql_tables",
)
PRIVATE_FUNCTIONS = (
    "connect",
    "disconnect",
    "exchange",
    "restrict_to_reading",
    "run",
    "converse",
    "answer",
)
_OUR_FUNCTIONS = """SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
WHERE proname = ANY($1) AND strpos(prosrc, 'nl2sql_private.answer') > 0
   OR proname = ANY($2) AND pronamespace = 'nl2sql_private'::regnamespace"""
_DBLINK_IS_OURS = """SELECT extnamespace = to_regnamespace('nl2sql_dblink')
FROM pg_extension WHERE extname = 'dblink'"""
_HANDSHAKE = "SELECT nl2sql_private.connect(), nl2sql_private.disconnect()"
_CONNECT_SECONDS = 5
_ITERATIONS = 1  # Stretching protects weak passwords. This one is 256 random bits.
_HAS_VERSION_1_1 = """SELECT EXISTS (SELECT FROM pg_proc
    WHERE proname = 'nl2sql_flag' AND strpos(prosrc, 'nl2sql_private.answer') > 0)"""
_SCHEMA_OF_FUNCTIONS = """SELECT pronamespace::regnamespace::text FROM pg_proc
WHERE proname = 'nl2sql_forget' AND strpos(prosrc, 'nl2sql_private.answer') > 0
  AND pg_get_userbyid(proowner) = current_user"""
_IS_OLDER_THAN_ITS_FILES = """SELECT installed_version <> default_version
FROM pg_available_extensions WHERE name = 'nl2sql'"""
_IS_EXTENSION = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = $1)"
_OWNS_SCHEMA = (
    "SELECT pg_get_userbyid(nspowner) = current_user FROM pg_namespace WHERE nspname = $1"
)


async def install(
    connection: Connection, registry: ExtensionRegistry, host: str, port: int
) -> bool:
    """Installs all or nothing: the old address and secret stay unless the new ones work.

    It returns True if the server knows it as an extension, whose objects pg_dump leaves out.
    """
    if not re.fullmatch(r"[\w.:-]+", host):
        raise BadInput("--service has a bad host name", hint="Write HOST:PORT.")
    database = await connection.fetchval("SELECT pg_catalog.current_database()")
    name, password = USER_PREFIX + secrets.token_hex(8), secrets.token_hex(32)
    async with connection.transaction():
        await connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")
        await _create_functions(connection)
        await _upgrade(connection)
        await connection.execute("DELETE FROM nl2sql_private.service")
        # By COPY, whose data the server does not write to its log.
        conninfo = f"host={host} port={port} user={name} password={password}"
        conninfo += f" connect_timeout={_CONNECT_SECONDS}"
        await connection.copy_records_to_table(
            "service", schema_name="nl2sql_private", records=[(conninfo,)]
        )
        await registry.add(database, name, str(Verifier.of(password, _ITERATIONS)))
        try:
            await _reach_service(connection)
        except asyncpg.PostgresError as error:
            await registry.remove(database, only=name)
            detail = str(getattr(error, "detail", None) or error)
            reason = " ".join(detail.partition("HINT:")[0].split())
            raise Unavailable(
                f"the database server cannot use the service at {host}:{port}: {reason}",
                hint="That must be the --listen address of a running nl2sql serve that has this "
                "home or [store] url, and this [source] name.",
            ) from None
    await registry.remove(database, but=name)
    return bool(await connection.fetchval(_IS_EXTENSION, "nl2sql"))


async def _reach_service(connection: Connection) -> None:
    """Calls the service, and tries again if it has only just started and is slow."""
    for is_last in (False, False, True):
        began = time.monotonic()
        try:
            async with connection.transaction():
                await connection.execute(_HANDSHAKE)
            return
        except asyncpg.PostgresError:
            if is_last or time.monotonic() - began < _CONNECT_SECONDS - 1:
                raise


async def _create_functions(connection: Connection) -> None:
    if await connection.fetchval(_IS_EXTENSION, "nl2sql"):
        return
    owned = await connection.fetchval(_OWNS_SCHEMA, "nl2sql_private")
    if owned is False:  # Its owner would learn the secret.
        raise NotPermitted(
            "the schema nl2sql_private belongs to another role",
            hint="Install as that role if it installed nl2sql; otherwise drop the schema.",
        )
    if owned:
        return
    if not await connection.fetchval(_IS_EXTENSION, "dblink"):
        # Nobody is granted this schema, so nobody else gains dblink.
        await connection.execute(
            "CREATE SCHEMA nl2sql_dblink; CREATE EXTENSION dblink SCHEMA nl2sql_dblink"
        )
    if await connection.fetchval(
        """SELECT current_setting('is_superuser')::bool
        FROM pg_available_extensions WHERE name = 'nl2sql'"""
    ):
        await connection.execute("CREATE EXTENSION nl2sql SCHEMA public")
    else:
        await _run_script(connection, "install.sql", "public")


async def _upgrade(connection: Connection) -> None:
    if await connection.fetchval(_IS_EXTENSION, "nl2sql"):
        if await connection.fetchval(_IS_OLDER_THAN_ITS_FILES):
            await connection.execute("ALTER EXTENSION nl2sql UPDATE")
        if not await connection.fetchval(_HAS_VERSION_1_1):
            log.warning("the server has only the files of version 1.0; run make install there")
    elif not await connection.fetchval(_HAS_VERSION_1_1):
        schema = await connection.fetchval(_SCHEMA_OF_FUNCTIONS)
        await _run_script(connection, "upgrade_to_1_1.sql", schema or "public")


async def _run_script(connection: Connection, name: str, schema: str) -> None:
    script = (files(__package__) / name).read_text()
    await connection.execute(f"SET LOCAL search_path = {schema}, pg_temp; {script}")
    await connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")


async def uninstall(connection: Connection, registry: ExtensionRegistry) -> None:
    """Removes the extension. It fails, and changes nothing, if a user's view depends on it."""
    async with connection.transaction():
        await connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")
        if await connection.fetchval(_IS_EXTENSION, "nl2sql"):
            await connection.execute("DROP EXTENSION nl2sql")
        elif await connection.fetchval(_OWNS_SCHEMA, "nl2sql_private") is not None:
            ours = await connection.fetchval(_OUR_FUNCTIONS, FUNCTIONS, PRIVATE_FUNCTIONS)
            await connection.execute(
                (f"DROP FUNCTION {ours};" if ours else "")
                + "DROP TABLE IF EXISTS nl2sql_private.service; DROP SCHEMA nl2sql_private"
            )
        else:
            raise Nl2sqlError("nl2sql is not installed in this database", hint="Check the URL.")
        if await connection.fetchval(_DBLINK_IS_OURS):
            await connection.execute("DROP EXTENSION dblink")
        await connection.execute("DROP SCHEMA IF EXISTS nl2sql_dblink")
        await registry.remove(await connection.fetchval("SELECT current_database()"))
