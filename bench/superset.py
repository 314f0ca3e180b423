"""Charts a question in Apache Superset, in a real browser, on the default embedded model.

    python -m venv SUPERSET
    SUPERSET/bin/pip install apache-superset==6.1.0 flask-caching==2.3.1 \\
        psycopg2-binary rich cachetools
    pip install playwright      # and chromium on the PATH
    python -m bench.superset SUPERSET CHINOOK_POSTGRES.sql chart.png
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.pgbouncer import accepts
from tests.support.servers import eventually, free_port, run_postgres, run_proxy

DATABASE = "chinook"

QUERY = "SELECT * FROM nl2sql_ask('total invoice amount for each billing country')"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
CONFIG = "WTF_CSRF_ENABLED = TALISMAN_ENABLED = False\nSUPERSET_WEBSERVER_TIMEOUT = 300\n"


@contextmanager
def run_superset(venv, home):
    home.mkdir(exist_ok=True)
    (home / "config.py").write_text(CONFIG)
    environment = os.environ | {
        "SUPERSET_HOME": str(home),
        "SUPERSET_CONFIG_PATH": str(home / "config.py"),
        "SUPERSET_SECRET_KEY": secrets.token_hex(32),
        "FLASK_APP": "superset",
    }
    program, port = venv / "bin/superset", free_port()
    admin = "--username admin --password admin --firstname a --lastname b --email a@example.com"
    quietly = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for step in ("db upgrade", f"fab create-admin {admin}", "init"):
        subprocess.run([program, *step.split()], check=True, **quietly)
    server = subprocess.Popen([program, "run", "-p", str(port), "--with-threads"], **quietly)
    try:
        eventually(lambda: accepts(port), 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def chart(page, database_url, picture):
    def call(method, path, **body):
        reply = page.request.fetch(f"/api/v1/{path}", method=method, data=body or None, timeout=3e5)
        assert reply.ok, reply.text()
        return reply.json()

    page.goto("/login/")
    page.fill("#username", "admin")
    page.fill("#password", "admin")
    page.click("[type=submit]")
    page.wait_for_url("**/welcome/**")
    database = call("POST", "database/", database_name="nl2sql", sqlalchemy_uri=database_url)["id"]
    made = call(
        "POST", "dataset/", database=database, schema="public", table_name="sales", sql=QUERY
    )
    columns = call("GET", f"dataset/{made['id']}")["result"]["columns"]
    print({column["column_name"]: column["type"] for column in columns})
    country, amount = columns
    metric = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": amount, "label": "amount"}
    form = {
        "viz_type": "echarts_timeseries_bar",
        "x_axis": country["column_name"],
        "metrics": [metric],
    }
    saved = call(
        "POST",
        "chart/",
        slice_name="Sales by country",
        viz_type=form["viz_type"],
        datasource_id=made["id"],
        datasource_type="table",
        params=json.dumps(form),
    )
    with page.expect_response("**/api/v1/chart/data*") as response:
        page.goto(f"/explore/?slice_id={saved['id']}")
    (result,) = response.value.json()["result"]
    print(result["query"], f"\n{result['rowcount']} rows, such as {result['data'][0]}")
    page.wait_for_selector(".chart-container canvas")
    page.wait_for_timeout(3000)  # The bars grow.
    page.screenshot(path=picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("venv", "dump", "picture"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_postgres(Path(scratch, "pg")) as postgres,
        run_proxy(postgres.url("postgres"), Path(scratch, "home")) as proxy,
        run_superset(arguments.venv, Path(scratch, "superset")) as address,
        sync_playwright() as playwright,
    ):
        postgres.create_database(DATABASE, arguments.dump.read_text(encoding="utf-8-sig"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(base_url=address, viewport={"width": 1500, "height": 850})
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        chart(page, proxy.url(DATABASE), arguments.picture)


if __name__ == "__main__":
    main()
