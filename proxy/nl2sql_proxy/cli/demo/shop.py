"""Creates the demo's database on an embedded server."""

import secrets
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from nl2sql_catalog.databases.postgres.connect import connect
from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.databases.postgres.url import PostgresUrl

DATABASE = "shop"
TENANTS = ("acme", "globex")
INDEX_LOGIN = "shop_index"


async def open_shop(superuser: PostgresUrl, folder: Path) -> PostgresUrl:
    """Returns the URL of the login that indexes the shop. The tenants have the same password."""
    password_file = folder / "password"
    if not password_file.exists():
        password_file.write_text(secrets.token_hex(8))
    password = password_file.read_text()
    admin = await connect(superuser)
    try:
        await admin.execute("SELECT pg_advisory_lock(1)")  # Another demo may be starting too.
        for role in (*TENANTS, INDEX_LOGIN):
            exists = await admin.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", role)
            verb = "ALTER" if exists else "CREATE"
            await admin.execute(f"{verb} ROLE {role} LOGIN PASSWORD {literal(password)}")
        if not await admin.fetchval("SELECT true FROM pg_database WHERE datname = $1", DATABASE):
            await admin.execute(f"CREATE DATABASE {DATABASE}")
        await _fill(replace(superuser, database=DATABASE))
    finally:
        await admin.close()
    return replace(superuser, user=INDEX_LOGIN, password=password, database=DATABASE)


async def _fill(url: PostgresUrl) -> None:
    shop = await connect(url)
    try:
        if await shop.fetchval("SELECT to_regclass('orders') IS NULL"):
            await shop.execute((files(__package__) / "shop.sql").read_text(encoding="utf-8"))
    finally:
        await shop.close()
