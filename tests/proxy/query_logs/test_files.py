import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.databases.token_rules import TOKEN_RULES
from nl2sql_proxy.query_logs.files import files_in, read_queries
from nl2sql_proxy.query_logs.logged import statements_in

RULES = TOKEN_RULES["postgres"]
TIME = "2031-01-31 10:00:00.123 UTC"
with_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)


def read(file, content):
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (sql.strip("; \r\n"), logged.login)
        for logged in read_queries(file, RULES, bool)
        for sql in statements_in(logged.sql, RULES)
        if sql.strip("; \n")
    ]


def as_stderr(sql):
    return f"{TIME} [7] ann@shop LOG:  statement: " + sql.replace("\n", "\n\t") + "\n"


def as_csv(sql):
    row = [TIME, "ann", "shop", *[""] * 8, "LOG", "00000", f"execute <unnamed>: {sql}", "$1 = 'x'"]
    csv.writer(text := io.StringIO()).writerow(row)
    return text.getvalue()


def as_json(sql):
    message = f"duration: 0.2 ms  statement: {sql}"
    return json.dumps({"user": "ann", "error_severity": "LOG", "message": message}) + "\n"


FORGED = [as_stderr("SELECT 1").replace("ann", "eve"), as_json("SELECT 1"), ";\n", "\r", '"', "é"]
values = st.lists(st.sampled_from([*FORGED, "--", "\n", ","]), max_size=4).map("".join)


@pytest.mark.parametrize("written", [as_stderr, as_csv, as_json])
@with_folder
@given(st.lists(values, min_size=1, max_size=3), st.sampled_from([bytes, gzip.compress]))
def test_a_statement_cannot_forge_a_record_of_postgresql(tmp_path, written, texts, packed):
    statements = [f"SELECT '{text}'" for text in texts]
    content = packed("".join(map(written, statements)).encode())
    assert read(tmp_path / "x.log", content) == [(sql, "ann") for sql in statements]


@with_folder
@given(st.lists(values.filter(lambda text: "\r" not in text), min_size=1, max_size=3))
def test_a_script_is_split_only_between_statements(tmp_path, texts):
    statements = [f"SELECT '{text}'" for text in texts]
    content = "\ufeff\\timing\r\n" + ";\r\n".join(statements)
    assert read(tmp_path / "x.sql", content) == [(sql, "") for sql in statements]


@with_folder
@given(st.sampled_from([as_stderr, as_csv, as_json]), st.binary(max_size=60))
def test_damage_after_a_record_costs_only_itself(tmp_path, written, noise):
    content = written("SELECT 1").encode() + b"x" + noise.replace(b"\0", b"")
    assert read(tmp_path / "x.log", content)[0] == ("SELECT 1", "ann")


def test_an_open_quote_or_a_cut_archive_costs_only_the_end(tmp_path, caplog):
    assert read(tmp_path / "x.sql", "SELECT 'a;\nSELECT 2;\n")[-1] == ("SELECT 2", "")
    packed = gzip.compress("".join(as_stderr(f"SELECT {n}") for n in range(9000)).encode())
    found = read(tmp_path / "x.log.gz", packed[:-500])
    assert found[8000] == ("SELECT 8000", "ann") and "ends early" in caplog.text


def test_folders_give_their_logs_and_bad_files_a_remedy(tmp_path):
    with pytest.raises(BadInput, match=r"has no \.sql"):
        files_in([tmp_path])
    with pytest.raises(BadInput, match="not text in UTF-8"):
        read(tmp_path / "a.sql", "SELECT 1".encode("utf-16"))
    for name in ("b.log-20310131.gz", "c.png", ".d.sql"):
        (tmp_path / name).touch()
    assert [file.name for file in files_in([tmp_path])] == ["a.sql", "b.log-20310131.gz"]
