"""Question and prediction files, as people and benchmarks save them."""

import json

import pytest

from nl2sql_catalog.errors import BadInput
from nl2sql_lab.evaluation.questions import Question, read_predictions, read_questions, sample

SQL = "SELECT a, 'é;' FROM t"
ONE = {"question": "Wie viele?", "sql": SQL, "db": "shop"}
SAVED = {
    "lines": json.dumps(ONE) + "\r\n\r\n",
    "list": "\ufeff" + json.dumps([ONE], indent=2),
    "wrapped": json.dumps({"questions": [ONE]}),
    "spider": json.dumps(
        [{"db_id": "shop", "query": SQL, "question": "Wie viele?", "sql": {"a": 1}}]
    ),
    "bird": json.dumps([{"question_id": 0, "db_id": "shop", "SQL": SQL, "question": "Wie viele?"}]),
    "csv": f'db,question,sql\nshop, Wie viele? ,"{SQL}"\n,,\n',
    "excel": f'sep=;\r\nOur tests;;\r\n DB ;Question;Gold SQL;\r\nshop;Wie viele?;"{SQL}";\r\n',
    "tabs": f"question\tquery\tdb_name\nWie viele?\t{SQL}\tshop",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("layout", SAVED)
def test_every_layout_reads_alike(saved, layout, encoding):
    text = SAVED[layout] if encoding == "utf-8" else SAVED[layout].lstrip("\ufeff")
    assert read_questions(saved(text, encoding=encoding)) == [
        Question("0", "shop", "Wie viele?", (SQL,))
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no column named question"),
        ("[]", "no questions"),
        ('{"question": "a", "sql": "b"}\n{"question": }', "line 2: not valid JSON"),
        ('{"question": "a"}', "record 1 has no sql"),
        ("question,sql\nhow many,SELECT a, b FROM t", "line 2 has more cells"),
        ('question,sql\nhow many,"SELECT', "line 2"),
        ("id,question,sql\n1,a,b\n1,c,d", "id 1 2 times"),
    ],
)
def test_a_doubtful_file_is_refused(saved, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_questions(saved(text))


def test_predictions_go_by_id_or_by_place(saved):
    questions = [Question(id, "shop", "?", ("x",)) for id in ("7", "9")]
    bird = {"0": "A\t----- bird -----\tshop", "1": "B\t----- bird -----\tshop"}
    for file in (
        saved("A\tshop\nB\n", "spider.sql"),
        saved(json.dumps(bird), "bird.json"),
        saved("id,sql\n9,B\n7,A", "own.csv"),
    ):
        assert {id: p.sql for id, p in read_predictions(file, questions).items()} == {
            "7": "A",
            "9": "B",
        }
    with pytest.raises(BadInput, match="cannot be matched"):
        read_predictions(saved("A\n", "short.sql"), questions)


def test_a_sample_is_seeded_and_grows_without_changing():
    small, large = (sample(range(100), size, 3) for size in (10, 20))
    assert set(small) < set(large)
    assert small == sample(range(100), 10, 3) != sample(range(100), 10, 4)
