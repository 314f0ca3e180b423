"""`nl2sql extension` installs the PostgreSQL extension in a database, or removes it."""

import asyncio
import logging
from argparse import Namespace

import asyncpg

from nl2sql_catalog.databases.postgres.connect import connect
from nl2sql_catalog.databases.postgres.url import PostgresUrl, parse_url
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.store.extensions import ExtensionRegistry
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.system.folders import home_folder
from nl2sql_proxy.cli.extension.installer import install, uninstall
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.serving import parse_address

log = logging.getLogger(__name__)

_HINTS = {
    "42501": "To install, use a login that may create dblink, and create in the database and in "
    "public. To uninstall, use the login that installed.",
    "42723": "Rename or drop that function first.",
    "2BP01": "Drop what depends on it first.",
}


def run(arguments: Namespace, settings: Settings) -> None:
    url = parse_url(arguments.url)
    service = parse_address(arguments.service) if arguments.action == "install" else None
    asyncio.run(_change(url, settings, service))
    if service:
        print(f"installed in \"{url.database}\"; try SELECT * FROM nl2sql_json('a question')")
    else:
        print(f'removed from "{url.database}"')


async def _change(url: PostgresUrl, settings: Settings, service: tuple[str, int] | None) -> None:
    connection = await connect(url)
    registry = ExtensionRegistry(Store(settings.store, home_folder()), settings.source.name)
    try:
        if service is None:
            await uninstall(connection, registry)
        elif not await install(connection, registry, *service):
            log.warning(
                "add --exclude-table=nl2sql_private.service to your pg_dump jobs: "
                "they would otherwise copy its secret, or fail for want of the right to"
            )
    except asyncpg.PostgresError as error:
        detail = f" ({detail})" if (detail := getattr(error, "detail", None)) else ""
        raise Nl2sqlError(
            f"nothing was changed: {error.args[0]}{detail}",
            hint=_HINTS.get(error.sqlstate or "", "The server needs dblink, from its contrib."),
        ) from None
    finally:
        connection.terminate()
        await registry.store.close()
