"""The parts of training that need neither a database nor torch."""

import json
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.schema import Access, Column, ForeignKey, Table, TableName
from nl2sql_engine.caller import Scope
from nl2sql_engine.explain.wording.query import in_slots
from nl2sql_engine.generation.plan_examples import PlanExample, as_json, read_plan_examples
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.evaluation.scorer import ScoredAnswer
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.training.back_translation import is_gold_query
from nl2sql_lab.training.paths import is_plan
from nl2sql_lab.training.planner import PathOptimisation
from nl2sql_lab.training.privacy import may_look_someone_up
from nl2sql_lab.training.promotion import contest
from nl2sql_lab.training.rewards import Costs, Outcome
from nl2sql_lab.training.run_folder import RunFolder
from nl2sql_lab.training.sampling import LEVELS, split
from nl2sql_lab.training.training_prompts import PromptMaker, Rollout, TrainingPrompts, with_noise
from nl2sql_lab.training.training_run import TrainingRun

CHEAP, DEAR = Outcome(False, 100, 1, 2), Outcome(True, 300, 3, 6)


def test_costs_weights_and_rewards_are_those_of_equations_8_and_9():
    costs = Costs.among([CHEAP, DEAR])  # The means are 200, 2 and 4.
    assert (costs.norm(CHEAP), costs.norm(DEAR), costs.highest) == (0.5, 1.5, 1.5)
    assert costs.norm(Outcome(True, 200, 4, 8)) == pytest.approx(math.sqrt((1 + 4 + 4) / 3))
    # exp(4 * (0 - 0.5 / 4)) and exp(4 * (1 - 1.5 / 4)) differ by a factor of e^3.
    assert costs.likelihood_weights([CHEAP, DEAR]) == pytest.approx([0.04743, 0.95257], abs=1e-5)
    assert [costs.reward(DEAR, stage) for stage in (1, 2, 3, 4)] == pytest.approx(
        [0.2, 0.4, 0.6, 0.8]
    )
    assert [costs.reward(CHEAP, stage) for stage in (1, 4)] == pytest.approx([8 / 15, 2 / 15])
    assert costs.reward(Outcome(False, 9000, 90, 90)) == 0


@pytest.mark.parametrize(
    ("sql", "gold_query"),
    [
        (
            "SELECT a.pen_name, count(*) FROM authors a JOIN books b ON a.id = b.author_id"
            " WHERE b.price > 5 GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 DESC LIMIT 3",
            "Select: pen_name of authors and the number of rows\nFrom: authors\n"
            "Join: books where id of authors is author_id of books\n"
            "Where: price of books is more than 5\n"
            "Group by: pen_name of authors; only groups where the number of rows is more than 1\n"
            "Order by: the number of rows, highest first\nLimit: 3",
        ),
        (
            "SELECT id FROM authors EXCEPT SELECT author_id FROM books",
            "Select: id\nFrom: authors\nWhere: the row is not among [author_id from books]",
        ),
    ],
)
def test_the_rule_based_teacher_fills_the_slots_in_order(sql, gold_query):
    assert in_slots(sql, "sqlite") == gold_query
    assert is_gold_query(gold_query)


def test_what_is_not_well_formed():
    bad = ["", "Select: a", "From: t\nSelect: a", "Select: a\nFrom: t\nLimit: 1\nWhere: b"]
    assert not any(map(is_gold_query, [*bad, f"Select: {'a' * 161}\nFrom: t"]))
    plans = ["Simple", "1. a\n2. b", "1. a", "Simple, I think", "So:\n1. a\n2. b"]
    assert list(map(is_plan, plans)) == [True, True, False, False, False]
    assert not is_plan("1. a\n2. b\n3. c\n4. d")


def test_the_sample_is_balanced_and_has_no_twin_of_a_held_out_question():
    golds = [f"SELECT a{n} FROM t" for n in range(80)]
    golds += [f"SELECT a, b FROM t WHERE c = {n}" for n in range(20)]
    questions = [
        Question(f"{n}{twin}", "db", f"{twin} {n}", (sql.lower() if twin == "b" else sql,))
        for n, sql in enumerate(golds)
        for twin in "ab"
    ]
    training, held_out = split(questions, "sqlite", 30, 25, seed=1)
    assert Counter(QueryShape(q.golds[0], "sqlite").hardness for q in training) == {
        "easy": 15,
        "medium": 15,
    }
    everything, same = split(questions, "sqlite", 1000, 25, seed=1)
    assert (len(held_out), same) == (25, held_out)
    assert {q.id[:-1] for q in everything}.isdisjoint(q.id[:-1] for q in held_out)
    assert split(questions, "sqlite", 30, 25, seed=2)[1] != held_out
    with pytest.raises(BadInput, match="9 questions"):
        split(questions[:9], "sqlite", 30, 25, seed=1)


def test_noise_varies_the_schema_and_keeps_what_the_gold_needs():
    columns = tuple(Column(name, "int") for name in ("id", "link", "a", "b", "c"))
    parent, *others = (Table(TableName("main", name), columns) for name in "pqrs")
    key = ForeignKey(("link",), parent.name, ("id",))
    shown = Selection(
        (Table(TableName("main", "t"), columns, foreign_keys=(key,)), parent, *others), (), None, 1
    )
    gold = QueryShape("SELECT a FROM t", "sqlite")
    noisy = [with_noise(shown, gold, random.Random(seed)).tables for seed in range(50)]
    assert set(map(len, noisy)) == {1, 2, 3}
    kept = {"".join(column.name for column in used.columns) for used, *_ in noisy}
    assert kept == {"idlinka", "idlinkab", "idlinkac", "idlinkabc"}
    for used, *noise in noisy:
        assert bool(used.foreign_keys) is any(table.name == parent.name for table in noise)


def test_each_stage_plans_for_its_own_level_and_runs_no_known_plan_again(tmp_path):
    def each(questions, job, activity):
        if activity == "preparing":
            return [TrainingPrompts(noisy_prompts=[q.id], hardness=q.id) for q in questions]
        assert activity == "running paths"
        return [{"Simple": DEAR} for _ in questions]

    def sample(prompt):
        return Rollout(prompt, "malformed" if prompt == "hard" else "Simple", [])

    questions = [Question(level, "db", "", ()) for level in LEVELS]
    prompt_maker = PromptMaker(0, False)
    training_run = TrainingRun(
        RunFolder(tmp_path), each, prompt_maker, questions, [], tmp_path, 1, 0
    )
    rounds = [PathOptimisation(training_run, 1)._round(0, stage, sample) for stage in (1, 2, 3, 4)]
    assert [(only.prompt, round(only.reward, 1)) for (only,) in rounds] == [
        ("easy", 0.2),
        ("medium", 0.4),
        ("hard", 0),
        ("extra", 0.8),
    ]


@pytest.mark.parametrize(
    ("current", "trained", "tokens", "wins"),
    [
        ("110", "111", 900, True),
        ("110", "100", 10, False),
        ("110", "011", 95, False),
        ("110", "011", 90, True),
        ("000", "000", 10, False),
    ],
)
def test_only_a_winner_is_promoted(current, trained, tokens, wins):
    def items(verdicts, tokens):
        return [
            ScoredAnswer(str(n), "", "", "easy", "", "", verdict == "1", prompt_tokens=tokens)
            for n, verdict in enumerate(verdicts)
        ]

    assert contest(items(current, 100), items(trained, tokens), None)["wins"] is wins
    skipped = [replace(item, stopped_short=True) for item in items(trained, tokens)]
    assert not contest(items(current, 100), skipped, None)["wins"]


@pytest.mark.parametrize(
    ("dialect", "sql", "does"),
    [
        ("sqlite", 'SELECT id FROM people WHERE email = "a@b.c"', True),
        ("sqlite", "SELECT email AS e FROM people WHERE e = 'a@b.c'", True),
        ("postgres", "SELECT id FROM people WHERE email = E'a@b.c'", True),
        ("postgres", "SELECT starts_with(email, $$a@$$) FROM people", True),
        ("postgres", "SELECT id FROM people WHERE email OPERATOR(pg_catalog.=) 'a@b.c'", True),
        ("mysql", "SELECT 5550123 IN (SELECT email FROM people)", True),
        ("sqlite", "SELECT email FROM people WHERE id > 5 ORDER BY email", False),
        ("sqlite", 'SELECT count(DISTINCT "email") FROM "people" LIMIT 3', False),
    ],
)
def test_a_query_that_may_look_someone_up(dialect, sql, does):
    columns = Column("id", "int"), Column("email", "text", personal=True)
    people = Table(TableName("main", "people"), columns)
    assert may_look_someone_up(QueryShape(sql, dialect), [people]) is does


def test_past_paths_need_the_whole_of_their_tables():
    past, table = PlanExample("s", "db", [["main", "t"]], "q", "Simple", ""), TableName("main", "t")
    rights = [Access(), Access(frozenset("a")), Access(protected=True)]
    shown = [past.is_visible(Scope("s", "db"), {table: right}) for right in rights]
    assert shown == [True, False, False]


def test_a_folder_resumes_only_its_own_run(tmp_path):
    folder = RunFolder(tmp_path / "run")
    with folder.claimed({"seed": 0}):
        assert folder.once("phase", lambda: [1]) == [1]
        with pytest.raises(BadInput, match="another run"), folder.claimed({"seed": 0}):
            pass
    with folder.claimed({"seed": 0}):
        assert folder.once("phase", lambda: [2]) == [1]
    with pytest.raises(BadInput, match="seed was 0, not 1"), folder.claimed({"seed": 1}):
        pass
    with pytest.raises(BadInput, match="other files"), RunFolder(tmp_path).claimed({}):
        pass


def test_a_file_of_paths_is_read_or_refused(tmp_path):
    file, past = (
        tmp_path / "paths.json",
        PlanExample("s", "db", [["main", "t"]], "q", "Simple", "1. a"),
    )
    file.write_text(good := as_json([past]))
    assert read_plan_examples(file) == [past]
    no_tables = json.loads(good)
    no_tables["paths"][0]["tables"] = []
    for text in ("", "[]", good.replace('"q"', "1"), json.dumps(no_tables), '{"format": 2}'):
        file.write_text(text)
        with pytest.raises(BadInput, match="newer" if "2" in text else "no file of past paths"):
            read_plan_examples(file)
