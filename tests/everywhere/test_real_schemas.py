"""Schemas as people have them: mixed case, twins in two schemas, functions, other writers."""

import re
from contextlib import closing

import pytest

from tests.support.sites import MYSQL_MAKES, ONE_PER_DIALECT, ask, rows

MAKES = ONE_PER_DIALECT


def spelled(site, sql):
    return sql.replace('"', "`") if site.make in MYSQL_MAKES else sql


def test_mixed_case_names_work_however_the_model_spells_them(site, library):
    create = 'CREATE TABLE "UserPost" ("postId" int PRIMARY KEY, "viewCount" int)'
    library.run(spelled(site, create))
    library.run(spelled(site, 'INSERT INTO "UserPost" VALUES (1, 7)'))
    with closing(library.connect()) as session:
        for sql in (
            "SELECT viewCount FROM UserPost",
            "SELECT viewcount FROM userpost WHERE postid = 1",
            'SELECT "viewCount" FROM "UserPost" WHERE "postId" < 2',
            "SELECT p.`viewCount` FROM `UserPost` p",
        ):
            assert ask(session, sql) == [(7,)], sql


def test_a_repeated_question_sees_what_others_have_committed(library):
    with closing(library.connect()) as session:
        assert ask(session, "SELECT count(*) FROM notes") == [(0,)]
        library.run("INSERT INTO notes VALUES (1)")
        assert ask(session, "SELECT count(*) FROM notes") == [(1,)]


def test_twins_in_two_schemas_follow_the_startup_search_path(proxy, postgres, database, model):
    postgres.run(database, "CREATE SCHEMA old; CREATE TABLE old.books AS SELECT 2 AS id")
    with proxy.connect(database, options="-c search_path=old") as session:
        assert ask(session, "SELECT count(*) FROM books") == [(1,)]
        assert "CREATE TABLE books (id" in " ".join(model.prompts[0].split()).replace("( ", "(")
        assert "CREATE TABLE public.books" in model.prompts[0]
        assert ask(session, "SELECT title FROM public.books JOIN books o USING (id)") == [
            ("Água Viva",)
        ]


@pytest.mark.usefixtures("empty_store")
def test_a_metric_offers_an_allowed_function(
    start_proxy, postgres, database, nl2sql, model, tmp_path
):
    postgres.run(database, "CREATE FUNCTION vat(numeric) RETURNS numeric RETURN $1 * 0.2")
    sql, allowed = "SELECT sum(vat(price)) FROM books", {"guard_allow_functions": "public.vat"}
    (tmp_path / "k.toml").write_text(f'version = 1\n[[metric]]\nname = "tax"\nsql = "{sql}"')
    assert not nl2sql("knowledge", "import", postgres.url(database), "k.toml", **allowed).returncode
    model.script(sql)
    with start_proxy(**allowed) as proxy, proxy.connect(database, "alice") as session:
        assert float(rows(session, "what is the tax on our stock?")[0][0]) == 5.95
    assert "vat(price)" in model.prompts[0]


def test_a_warm_question_runs_no_query_for_each_table(proxy, postgres, database):
    names = [f"filler_{number}" for number in range(150)]
    postgres.run(database, ";".join(f"CREATE TABLE {name} AS SELECT 'a' AS t" for name in names))
    postgres.run(database, f"ALTER DATABASE {database} SET log_statement = 'all'")
    with proxy.connect(database) as session, (postgres.server.folder / "server.log").open() as log:

        def statements_of(sql):
            log.read()
            ask(session, sql)
            return len(re.findall("LOG: +(statement|execute)", log.read()))

        assert statements_of("SELECT count(*) FROM books") > len(names)
        assert statements_of("SELECT count(*) FROM authors") < len(names) / 2
