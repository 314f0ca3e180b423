"""Creates the demo's database on an embedded server."""

import secrets
from dataclasses import replace
from pathlib import Path

from nl2sql_catalog.databases.postgres.connect import connect
from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.schema import digest

FOLDER = Path(__file__).parent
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
    """Makes the tables, unless this very script has made them before."""
    script = (FOLDER / "shop.sql").read_text(encoding="utf-8")
    shop = await connect(url)
    try:
        made_by = await shop.fetchval("SELECT obj_description('public'::regnamespace)")
        if made_by != digest(script):
            await shop.execute(
                f"""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
                GRANT USAGE ON SCHEMA public TO PUBLIC;
                COMMENT ON SCHEMA public IS {literal(digest(script))}; {script}"""
            )
    finally:
        await shop.close()
