"""Real optimiser steps, on SmolLM2's architecture and tokenizer at a tiny size.

The answering model is scripted, so nothing here is a figure of accuracy.
"""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nl2sql_catalog.system import hub
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.training.run_folder import RunFolder
from nl2sql_lab.training.training_prompts import PROTECTED, Example, Rollout, TrainingPrompts
from nl2sql_lab.training.training_run import TrainingRun
from tests.support.servers import SMALL_MODEL, environment

pytestmark = pytest.mark.timeout(300)

OPEN = [
    {"question": f"books over {n}", "sql": f"SELECT count(*) + {n} FROM books"} for n in range(15)
]
SECRET = [
    {"question": "the SECRET notes", "sql": "SELECT * FROM notes"},
    {
        "question": "SECRET under another name",
        "sql": "WITH notes AS (SELECT * FROM public.notes) SELECT n FROM notes, books",
    },
    {
        "question": "a SECRET one",
        "sql": "SELECT id FROM authors WHERE email = 'SECRET@example.com'",
    },
]


@pytest.fixture(scope="module")
def torch():
    """Not at the top, where each worker that collects this file would wait for it."""
    return __import__("torch")


@pytest.fixture(scope="module")
def base(tmp_path_factory, torch):
    import transformers

    folder = tmp_path_factory.mktemp("base")
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    real = hub.download(SMALL_MODEL, names, "a tokenizer")
    tiny = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "initializer_range": 0.2}
    config = json.loads((real / "config.json").read_text()) | tiny | heads
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config))
    model.lm_head.weight.data[config["eos_token_id"]] *= 10  # Or its replies would never end.
    model.save_pretrained(folder)
    for name in names:
        shutil.copy(real / name, folder)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def trainer(base, tmp_path):
    from nl2sql_lab.training.neural.trainer import Trainer

    def make(name, examples=lambda id: [Example([f"Question {id}"], "Select: all")]):
        (tmp_path / name).mkdir(exist_ok=True)
        *training, held_out = (Question(str(n), "", "", ()) for n in range(9))
        training_run = TrainingRun(
            RunFolder(tmp_path / name), None, None, training, [held_out], base, 3, 0
        )
        return Trainer(training_run, {"8": TrainingPrompts(prompt="Question 8")}, examples, bool)

    return make


def test_the_losses_are_those_of_the_formulas(torch):
    from nl2sql_lab.training.neural import losses

    def logs(*token_probabilities):
        return torch.tensor(token_probabilities).log()

    assert losses.weighted_likelihood(logs(0.5, 0.25), 0.4) == pytest.approx(0.4 * math.log(8))
    # The ratios are 2, 0.5, 2 and 1. The first two are clipped, and the third is not.
    new, old = logs(0.5, 0.25, 0.5, 0.5), logs(0.25, 0.5, 0.25, 0.5)
    advantages, values = torch.tensor([1, -1, -1, 3]), torch.tensor([0.5, 1, 1, 2])
    policy, value = -(1.2 - 0.8 - 2 + 3) / 4, (0.25 + 1) / 4
    divergence = (2 * (2 * math.log(2) - 1) + (0.5 - 0.5 * math.log(2))) / 4
    expected = policy + value + 0.1 * divergence
    assert losses.ppo(new, old, advantages, values, 1) == pytest.approx(expected)


def test_steps_lower_the_loss_and_a_resumed_run_ends_the_same(trainer, monkeypatch):
    from nl2sql_lab.training.neural import optimiser

    whole = trainer("whole")
    whole.fine_tune()
    assert whole.measures["tuned"]["loss"] < whole.measures["base"]["loss"]
    real_step = optimiser.Optimiser.step

    def step_until_stopped(self, *arguments):
        if sum(map(len, self.curves.values())) == 4:
            raise KeyboardInterrupt
        return real_step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(optimiser, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(optimiser.Optimiser, "step", step_until_stopped)
        trainer("cut").fine_tune()
    resumed = trainer("cut")
    assert list(map(len, resumed.curves.values())) == [4]
    resumed.fine_tune()
    assert (resumed.curves, resumed.measures) == (whole.curves, whole.measures)


def test_ppo_moves_the_policy_towards_the_reward(trainer):
    pupil = trainer("ppo")
    lora = pupil._lora
    good, bad = lora.encode("Simple"), lora.encode("1. Guess")

    def standing():
        (liked, values), (disliked, _) = (lora.read("Plan", reply) for reply in (good, bad))
        return (liked.mean() - disliked.mean()).item(), values.mean().item()

    lead_before, value_before = standing()
    pupil.reinforce([lambda _: [Rollout("Plan", "", good, 1), Rollout("Plan", "", bad, 0.2)]] * 5)
    lead, value = standing()
    assert lead > lead_before
    assert value > value_before


def answer(request):
    """It needs help: it is right from a Gold Query or after steps, and else one too high."""
    prompt = "\n".join(message["content"] for message in request["messages"])
    number = re.findall(r"(?:books over|rows plus) (\d+)", prompt)[-1:] or ["0"]
    if "do not reply" in prompt or "worked well:\n1." in prompt:
        return "1. count the books\n2. add the number"
    if "simple or complex" in prompt:
        return "Simple"
    if "Select only the columns" not in prompt:
        return "OK"
    is_helped = "rows plus" in prompt or "Steps that have run" in prompt
    return f"SELECT count(*) + {int(number[0]) + (not is_helped)} FROM books"


@pytest.fixture
def train(nl2sql, postgres, database, model, tmp_path, home):
    model.script(answer)
    postgres.run(database, "ALTER TABLE notes ENABLE ROW LEVEL SECURITY")
    (tmp_path / "questions.json").write_text(json.dumps(OPEN + SECRET))

    def run(role, *options, **settings):
        given = ["questions.json", "--databases", postgres.url(database), "--out", "run"]
        return nl2sql("train", role, *given, "--format=json", "--held-out=2", *options, **settings)

    yield run
    shutil.rmtree(home / "trained", ignore_errors=True)


def stored(folder):
    return "".join(file.read_text() for file in folder.glob("*.json"))


def test_a_rewriter_is_distilled_loses_and_still_loads(
    train, base, tmp_path, home, start_proxy, database
):
    finished = train("rewriter", "--base-model", base, "--epochs=2")
    run = json.loads(finished.stdout)
    assert run["data"] == {"used": 13, PROTECTED: 3}
    assert not re.search("SECRET|notes", stored(tmp_path / "run"))
    labels = json.loads((tmp_path / "run/labels.json").read_text())
    assert labels["labels"] == "model-labelled"
    assert labels["by_id"]["3"] == "Select: the number of rows plus 3\nFrom: books"
    assert run["measures"]["tuned"]["loss"] < run["measures"]["base"]["loss"]
    assert (run["contest"]["wins"], run["adopted"]) == (False, None)
    assert not (home / "trained").exists()
    assert "<polyline" in (tmp_path / "run/report.html").read_text()
    with (
        start_proxy(rewriter_name=run["file"], answer_strategy="rewrite") as proxy,
        proxy.connect(database) as connection,
    ):
        told = dict(connection.execute("EXPLAIN ASK 'books over 5'").fetchall())
        assert proxy.child("embedded.runtime").is_running()
        assert "count(*) + 6" in told["sql"]
        for process in (proxy.process, proxy.child("worker.main")):
            assert "torch" not in Path(f"/proc/{process.pid}/maps").read_text()


def test_a_planner_goes_through_the_curriculum(train, base, tmp_path):
    run = json.loads(train("planner", "--base-model", base, "--sample=4", "--rounds=1").stdout)
    assert list(run["measures"]) == ["base", "tuned", "reinforced"]
    assert [len(curve) for curve in run["curves"].values()] == [3, 4]
    assert Path(run["file"]).read_bytes()[:4] == b"GGUF"
    assert {"reward", "cost"} <= run["contest"]["current"].keys()


def test_past_paths_win_and_are_shown_only_to_those_who_may_see_their_tables(
    train, nl2sql, postgres, database, model, home
):
    run = json.loads(train("planner", "--past-paths").stdout)
    assert (run["contest"]["current"]["correct"], run["contest"]["trained"]["correct"]) == (0, 2)
    assert run["adopted"] == str(home / "trained/paths.json")
    assert "SECRET" not in Path(run["adopted"]).read_text()
    assert run["data"][PROTECTED] == 3
    asked = len(model.requests)
    assert "Adopted as" in train("planner", "--past-paths", "--format=table").stdout
    assert len(model.requests) == asked
    postgres.run(database, "REVOKE SELECT ON authors FROM alice")
    for user, is_shown in (((), True), (("alice",), False)):
        model.requests.clear()
        nl2sql("ask", postgres.url(database, *user), "books over 99", answer_strategy="tree")
        assert ("worked well" in model.prompts[0]) is is_shown
    Path(run["adopted"]).unlink()
    assert "no longer adopted" in train("planner", "--past-paths", "--format=table").stdout


def test_what_cannot_give_past_paths_is_refused(train, model, tmp_path):
    assert "--plans 2 or more" in train("planner", "--past-paths", "--plans=1").stderr
    assert train("planner", "--past-paths", "--databases=missing.db").returncode == 1
    assert not (tmp_path / "run").exists()
    model.script("SELECT -1")
    assert "no paths to keep" in train("planner", "--past-paths", "--sample=1", "--fresh").stderr
    assert "--sample was 1, not 2" in train("planner", "--past-paths", "--sample=2").stderr
    other = train("planner", "--past-paths", "--sample=1", "--epochs=9", model_name="other")
    assert "[model] name was 'scripted'" in other.stderr


def test_past_paths_quote_no_example_that_is_private(nl2sql, proxy, postgres, database):
    with proxy.connect(database) as connection:
        connection.execute("SELECT nl2sql_teach('all books', 'SELECT title FROM books')")
    given = ["--verified", "--databases", postgres.url(database), "--out", "run"]
    assert "no example is published" in nl2sql("train", "planner", "--past-paths", *given).stderr


def test_a_rewriter_cannot_name_what_the_caller_may_not_see(start_proxy, postgres, database, model):
    postgres.run(
        database, "REVOKE SELECT ON authors FROM alice; GRANT SELECT (id) ON authors TO alice"
    )
    settings = {"rewriter_url": model.url, "rewriter_name": "aide", "answer_strategy": "rewrite"}
    with start_proxy(**settings) as proxy, proxy.connect(database, "alice") as connection:
        for number, name in enumerate(["price", "notes", "email"]):
            model.reset()
            model.script(lambda r, name=name: f"MARK {name}" if r["model"] == "aide" else answer(r))
            told = dict(connection.execute(f"EXPLAIN ASK 'books over {number}'").fetchall())
            assert ("MARK" in told["steps"] + "".join(model.prompts)) is (name == "price")


def test_a_teacher_whose_words_lead_elsewhere_teaches_nothing(train, base, model):
    def teach(request):
        is_teacher = request["model"] == "teacher"
        return "Select: the number of rows plus 99\nFrom: books" if is_teacher else answer(request)

    model.script(teach)
    settings = {"teacher_url": model.url, "teacher_name": "teacher"}
    finished = train(
        "rewriter", "--base-model", base, "--sample=1", "--include-protected", **settings
    )
    assert (finished.returncode, "the gold result (1)" in finished.stderr) == (1, True)
    assert any(r["model"] == "teacher" and "SELECT" in str(r["messages"]) for r in model.requests)


def test_without_the_extra_it_says_how_to_install_it(home):
    program = "import sys; sys.modules['torch'] = None; import nl2sql_proxy.__main__"
    command = [sys.executable, "-c", program, "train", "rewriter", "x", "--databases=x", "--out=x"]
    finished = subprocess.run(command, env=environment(home, {}), capture_output=True, text=True)
    assert (finished.returncode, "pip install '.[train]'" in finished.stderr) == (1, True)
