"""The public Python package."""

import asyncio
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy
import pandas
import pytest

import nl2sql as package
from tests.support.servers import environment
from tests.support.sites import ONE_PER_DIALECT

MAKES = ONE_PER_DIALECT
ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("empty_store")


@pytest.fixture(autouse=True)
def settings(monkeypatch, home, model, tmp_path):
    for name, value in environment(home, {"model_url": model.url, "model_name": "m"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


def raises(sqlstate):
    return pytest.raises(package.Error, check=lambda error: error.sqlstate == sqlstate)


def test_asking_teaching_and_following_up(library, model):
    with package.connect(library.url) as db:
        answer = db.ask("echo SELECT id, title FROM books ORDER BY id")
        assert (answer.columns, answer.rows[2]) == (["id", "title"], (3, "Kokoro"))
        assert answer.to_pandas()["id"].sum() == 6
        assert answer.meaning and 0 < answer.confidence <= 1 and not answer.warnings
        assert "3  | Kokoro" in repr(answer)

        model.script("SELECT id FROM books WHERE id = 2", "SELECT id FROM books WHERE id = 1")
        assert db.ask("THEN only the second").rows == [(2,)]
        first = db.ask("only the first", follows=answer)
        assert (first.rows, first.question) == ([(1,)], f"{answer.question}; then only the first")

        db.teach("books among {ids}", "SELECT count(*) FROM books WHERE id IN (:ids)")
        taught = db.ask("books among {ids}", numpy.array([1, 3, 9]))
        assert (taught.rows, taught.verified) == ([(2,)], True)
        assert "IN (1)" in db.sql("books among {ids}", [1])
        assert db.ask("books among {ids}", pandas.Series([1, None])).sql.endswith("(1, NULL)")
        model.script("SELECT count(*) + 1 FROM books WHERE id IN (:ids)")
        followed = db.ask("THEN plus one")
        assert db.ask(followed.question, *followed.values).rows == followed.rows == [(2,)]
        db.flag("books among {ids}", "it is wrong")
        assert "reported" in db.ask("books among {ids}", [1]).warnings[0]
        assert db.forget("books among {ids}")

        model.script("DELETE FROM books")
        with raises("25006"):
            db.ask("tidy up")
        for mistake in ({"a": 1}, pandas.DataFrame({"id": [1]})):
            with raises("22023"):
                db.ask("books among {ids}", mistake)
        with raises("22023"):
            db.ask("only those", follows="a text")
    with raises("08003"):
        db.ask("anything")


def test_values_are_typed_and_text_stays_text(postgres, database):
    with package.connect(postgres.url(database)) as db, ThreadPoolExecutor() as pool:
        answer = db.ask("""echo SELECT 1.10 AS "<b>", DATE '2031-01-02' AS day, '<i>' AS tag""")
        assert answer.rows == [(Decimal("1.10"), date(2031, 1, 2), "<i>")]
        assert not re.search("<[bi]>", answer._repr_html_())
        db.teach("the day after {day}", "SELECT CAST(:day AS date) + 1")
        days = pool.map(lambda n: db.ask("the day after {day}", date(2031, 1, n)), range(1, 6))
        assert [each.rows[0][0].day for each in days] == [2, 3, 4, 5, 6]


def test_both_kinds_work_inside_an_event_loop_and_keep_the_policy(postgres, database, tmp_path):
    (file := tmp_path / "own.toml").write_text(
        '[[policy]]\nusers = ["alice"]\nrows.books = "id = 1"'
    )
    postgres.run(database, "GRANT SELECT ON books TO alice")
    url, question = postgres.url(database, "alice"), "echo SELECT count(*) FROM books"

    async def notebook():
        with package.connect(url, config=file) as db:
            assert db.ask(question).rows == [(1,)]
        async with package.connect_async(url, config=file) as db:
            answers = await asyncio.gather(db.ask(question), db.ask("echo SELECT 2"))
        with raises("08001"):
            await package.connect_async(postgres.url(database, password="wrong"))
        return [answer.rows for answer in answers]

    assert asyncio.run(notebook()) == [[(1,)], [(2,)]]


def test_the_readmes_example_runs_from_the_wheel(postgres, database, model, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    example = re.sub('postgresql://[^"]+', postgres.url(database), example)
    # Left open, as in a notebook: the store must still be stopped at the end.
    example += f"\nnl2sql.connect({postgres.url(database)!r}).ask('one')\nprint(nl2sql.__file__)"
    model.script("SELECT title FROM books WHERE id + 2021 = :year", "SELECT 1")
    own = {"PYTHONPATH": str(tmp_path / "site"), "NL2SQL_HOME": str(tmp_path / "home")}
    ran = subprocess.run([sys.executable, "-c", example], env=os.environ | own, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert b"Kokoro" in ran.stdout and f"{tmp_path}/site/nl2sql/".encode() in ran.stdout
    assert not (tmp_path / "home/store/data/postmaster.pid").exists()
