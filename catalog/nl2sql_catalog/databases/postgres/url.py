"""PostgreSQL connection URLs."""

import getpass
import os

from nl2sql_catalog.databases.server_url import ServerUrl, split_url

SCHEMES = ("postgresql", "postgres")
_OPTIONS = ("host", "port", "user", "password", "dbname", "sslmode", "sslrootcert")


class PostgresUrl(ServerUrl):
    """The address of a PostgreSQL server, whose host may be the folder of its Unix socket."""

    @property
    def socket_path(self) -> str | None:
        return f"{self.host}/.s.PGSQL.{self.port}" if self.host.startswith("/") else None


def parse_url(text: str) -> PostgresUrl:
    given = split_url(text, SCHEMES, _OPTIONS, os.environ.get("PGPORT") or "5432")
    user = given.get("user") or os.environ.get("PGUSER") or getpass.getuser()
    return PostgresUrl(
        host=given.get("host") or os.environ.get("PGHOST") or "localhost",
        port=int(given["port"]),
        user=user,
        database=given.get("dbname", user),
        password=given.get("password"),
        sslmode=given.get("sslmode") or os.environ.get("PGSSLMODE") or "prefer",
        sslrootcert=given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT"),
    )
