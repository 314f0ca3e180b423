import argparse
import re
from pathlib import Path
from typing import get_type_hints

import pytest

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.cli.parser import build_parser
from nl2sql_proxy.config.policy_settings import check_expressions
from nl2sql_proxy.config.settings import SECTIONS, load_settings

POLICY = '[[policy]]\nusers = ["ann"]\n'
DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def load(tmp_path):
    def run(text, encoding="utf-8", **variables):
        (tmp_path / "s.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "s.toml", variables)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_environment_overrides_the_file(load, encoding):
    settings = load(
        '[model]\r\nname = "é"\r\nurl = "file"\r\n[answer]\r\ntimeout = 5',
        encoding,
        NL2SQL_MODEL_URL="environment",
        NL2SQL_TENANCY_SETTINGS="app.a, app.b",
        NL2SQL_INDEX_VALUES="off",
        NL2SQL_PROXY_SERVICE_HOST="set by Kubernetes",
    )
    assert (settings.model.name, settings.model.url) == ("é", "environment")
    assert (settings.answer.timeout, settings.index.values) == (5, False)
    assert settings.tenancy.settings == ("app.a", "app.b")


@pytest.mark.parametrize(
    ("text", "variables", "words"),
    [
        ("[modle]", {}, "Did you mean [model]?"),
        ('api_key = "x"', {}, "Did you mean [model] api_key?"),
        ("[model]\nurl = http://x", {}, "line 2"),
        ('[answer]\ntimeout = "soon"', {}, "a number above 0"),
        ("[answer]\nattempts = true", {}, "a whole number"),
        ('[answer]\nstrategy = "magic"', {}, '"direct"'),
        ("[answer]\nmin_confidence = 80", {}, "from 0 to 1"),
        ('[tenancy]\nsettings = "app.a"', {}, "a list"),
        ("", {"NL2SQL_ANSWER_TIMEOUT": "nan"}, "a number above 0"),
        ("", {"NL2SQL_MODLE_URL": "x"}, "Did you mean NL2SQL_MODEL_URL?"),
        ("[policy]", {}, "Write [[policy]]"),
        ("[[policy]]\ntables = []", {}, "must name its logins"),
        (POLICY + 'hidden = ["a.b"]', {}, "Did you mean hide?"),
        (POLICY + 'hide = ["ssn"]', {}, "has no table"),
        (POLICY + 'tables = ["orders"]\nrows.order = "true"', {}, "Did you mean orders?"),
        (POLICY + 'rows.t = "a = = 1"', {}, "not an SQL expression"),
        (POLICY + 'rows.t = "true; DROP TABLE t"', {}, "not an SQL expression"),
        (POLICY + 'rows.t = "a = :region"', {}, "ann has no attribute :region"),
        (POLICY + 'rows.t = "a = :r"\nattributes.ann.r = [1]', {}, "outside IN"),
        (POLICY + POLICY, {}, "two policies"),
        ("", {"NL2SQL_MODEL_APIKEY": "x"}, "Did you mean NL2SQL_MODEL_API_KEY?"),
    ],
)
def test_mistakes_are_named(load, text, variables, words):
    with pytest.raises(BadInput) as caught:
        check_expressions(load(text, **variables).policy, "postgres")
    assert words in f"{caught.value.message} {caught.value.hint}"


def test_the_docs_list_exactly_the_settings():
    documented = re.findall(r"^\| `\[(\w+)\] (\w+)`", (DOCS / "settings.md").read_text(), re.M)
    real = [(name, key) for name, kind in SECTIONS.items() for key in get_type_hints(kind)]
    others = ("fallback", "rewriter", "planner", "teacher", "judge")
    like_the_model = [(s, k) for s in others for n, k in documented if n == "model"]
    assert sorted(documented + like_the_model) == sorted(real)


def test_the_docs_show_every_command_and_flag():
    text = (DOCS / "commands.md").read_text()
    (commands,) = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        assert f"`nl2sql {name}" in text
        for flag in re.findall(r"--\w[\w-]+", command.format_usage()):
            assert flag in text


def test_the_docs_show_every_flag_of_train(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["train", "planner", "--help"])
    flags = set(re.findall(r"--\w[\w-]+", capsys.readouterr().out)) - {"--help", "--config"}
    assert flags <= set(re.findall(r"--\w[\w-]+", (DOCS / "training.md").read_text()))
