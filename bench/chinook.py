"""One Chinook question on the default embedded model, from every client and the extension.

python -m bench.chinook CHINOOK_POSTGRES.sql
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from tests.support.clients.drivers import CLIENTS
from tests.support.servers import NL2SQL, environment, run_postgres, run_proxy

DATABASE = "chinook"
QUESTION = "total invoice amount for each billing country"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    dump = parser.parse_args().dump
    with tempfile.TemporaryDirectory() as scratch, run_postgres(Path(scratch, "pg")) as postgres:
        postgres.create_database(DATABASE, dump.read_text(encoding="utf-8-sig"))
        home, url = Path(scratch, "home"), postgres.url(DATABASE)
        with run_proxy(url, home) as proxy:
            install = ["extension", "install", url, "--service", f"127.0.0.1:{proxy.port}"]
            subprocess.run([*NL2SQL, *install], env=environment(home, {}), check=True)
            asked = f"SELECT * FROM nl2sql_ask('{QUESTION}')"
            typed = f"{asked} AS t(country text, total numeric)"
            rows = postgres.run(DATABASE, typed)
            ((sql,),) = postgres.run(DATABASE, f"SELECT nl2sql('{QUESTION}')")
            sql = " ".join(sql.split())  # The JDBC and ODBC clients take one line.
            print(f"{sql}\nextension, which asked first: {rows[:2]}")
            assert rows == postgres.run(DATABASE, sql)
            for name, client in CLIENTS.items():
                for mode in client.modes:
                    answer = client.fetch(proxy, DATABASE, mode, asked)
                    assert answer == client.fetch(postgres, DATABASE, mode, sql), (name, mode)
                print(f"{name}, {len(client.modes)} modes: {answer.strip()[:150]!r}")
            print(proxy.psql(DATABASE, typed="how many customers are in Brazil?;").stdout)


if __name__ == "__main__":
    main()
