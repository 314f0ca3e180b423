"""The embedded model's first answer from a cold start, and after a restart.

python -m bench.first_answer
"""

import tempfile
import time
from pathlib import Path

from nl2sql_proxy.cli.demo.shop import FOLDER
from tests.support.servers import run_postgres, run_proxy

QUESTIONS = ("how many products are there?", "how many customers are there?")


def main():
    with tempfile.TemporaryDirectory() as scratch, run_postgres(Path(scratch, "pg")) as server:
        server.create_database("shop")
        server.run("shop", "CREATE ROLE acme; CREATE ROLE globex; CREATE ROLE shop_index")
        server.psql("shop", "-f", FOLDER / "shop.sql")
        seconds = []
        for question in QUESTIONS:
            with (
                run_proxy(server.url("shop"), Path(scratch, "home"), model_url="") as proxy,
                proxy.connect("shop") as connection,
            ):
                began = time.perf_counter()
                connection.execute(f"ASK '{question}'")
                seconds.append(time.perf_counter() - began)
    cold, again = seconds
    print(f"cold {cold:.1f} s, after a restart {again:.1f} s: {again / cold:.2f}")


if __name__ == "__main__":
    main()
