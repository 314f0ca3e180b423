"""MySQL and MariaDB connection URLs."""

import getpass
import os

from nl2sql_catalog.databases.server_url import ServerUrl, split_url
from nl2sql_catalog.errors import BadInput

SCHEMES = ("mysql", "mariadb")
_OPTIONS = ("socket", "sslmode", "sslrootcert")


def parse_url(text: str) -> ServerUrl:
    given = split_url(text, SCHEMES, _OPTIONS, "3306")
    if "dbname" not in given:
        raise BadInput(
            "the database URL names no database", hint="Write mysql://user@host:3306/database."
        )
    socket = given.get("socket")
    return ServerUrl(
        host=os.path.abspath(socket) if socket else given.get("host", "localhost"),  # noqa: PTH100
        port=int(given["port"]),
        user=given.get("user") or getpass.getuser(),
        database=given["dbname"],
        password=given.get("password") or os.environ.get("MYSQL_PWD"),
        sslmode=given.get("sslmode", "prefer"),
        sslrootcert=given.get("sslrootcert"),
    )
