"""Rules on imports that import-linter cannot check."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def test_the_relay_starts_without_the_engines_libraries():
    program = "import sys, nl2sql_proxy.cli.commands.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "nl2sql_proxy.protocols.postgres.relay" in loaded
    assert not {"numpy", "openai", "sqlglot"}.intersection(loaded)


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["train"] + extras["pandas"]
    declared = {normalised(re.match(r"[\w.-]+", line)[0]) for line in requirements}
    imported = set()
    for file in ROOT.glob("*/nl2sql*/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    foreign = {n for n in imported - sys.stdlib_module_names if not n.startswith("nl2sql")}
    providers = packages_distributions()
    assert "sqlglot" in foreign
    assert not [n for n in foreign if declared.isdisjoint(map(normalised, providers[n]))]
