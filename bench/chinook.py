"""One Chinook question on the embedded model: on every database, client, and the extension.

python -m bench.chinook CHINOOK_FOLDER
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from bench.data import server_with
from tests.support.clients.drivers import CLIENTS
from tests.support.mysql import MysqlAddress
from tests.support.servers import NL2SQL, environment, model_settings, run_proxy
from tests.support.sites import rows

QUESTION = "total invoice amount for each billing country"
ASKED = f"SELECT * FROM nl2sql_ask('{QUESTION}')"


def on_postgres(dump, home):
    name = dump.stem
    with (
        server_with("postgresql", [dump]) as postgres,
        run_proxy(url := postgres.url(name), home, **model_settings()) as proxy,
    ):
        install = ["extension", "install", url, "--service", f"127.0.0.1:{proxy.port}"]
        subprocess.run([*NL2SQL, *install], env=environment(home, {}), check=True)
        found = postgres.run(name, f"{ASKED} AS t(country text, total numeric)")
        ((sql,),) = postgres.run(name, f"SELECT nl2sql('{QUESTION}')")
        sql = " ".join(sql.split())  # The JDBC and ODBC clients take one line.
        assert found == postgres.run(name, sql)
        for client_name, client in CLIENTS.items():
            for mode in client.modes:
                answer = client.fetch(proxy, name, mode, ASKED)
                assert answer == client.fetch(postgres, name, mode, sql), (client_name, mode)
        return found


def on_mysql(make, dump, home):
    with (
        server_with(make, [dump]) as server,
        run_proxy(server.url(dump.stem), home, **model_settings()) as proxy,
        MysqlAddress(proxy.port, make).connect(dump.stem) as session,
    ):
        return rows(session, ASKED)


def on_sqlite(file, home):
    with run_proxy(str(file), home, **model_settings()) as proxy, proxy.connect("any") as session:
        return rows(session, ASKED)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        home, dump = Path(scratch), Path(scratch, "chinook.sql")
        dump.write_bytes((folder / "postgres.sql").read_bytes())
        answers = {"postgresql": on_postgres(dump, home / "postgresql")}
        dump.write_bytes((folder / "mysql.sql").read_bytes())
        answers |= {make: on_mysql(make, dump, home / make) for make in ("mariadb", "mysql")}
        answers["sqlite"] = on_sqlite(folder / "chinook.sqlite", home / "sqlite")
    for make, found in answers.items():
        print(f"{make}: {len(found)} rows, from {sorted(found)[:2]}")
        assert sorted(found) == sorted(answers["postgresql"])


if __name__ == "__main__":
    main()
