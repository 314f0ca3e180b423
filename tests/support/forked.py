"""Runs the command in a fork of a process that has imported it, which saves two seconds a run."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *(f"nl2sql_proxy.cli.commands.{name}" for name in ("doctor", "eval", "knowledge", "pins")),
        *(f"nl2sql_proxy.databases.{name}" for name in ("mysql", "postgres", "sqlite")),
        *(f"nl2sql_engine.databases.{name}.dialect" for name in ("mysql", "postgres", "sqlite")),
        "nl2sql_proxy.cli",
        "openai.resources.chat",
    ]
)


def run_nl2sql(arguments, environment, folder):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        process = _forks.Process(target=_main, args=(arguments, environment, folder, outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()  # If the test has timed out.
        texts = [file.read_text() for file in outputs]
    return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _main(arguments, environment, folder, outputs):
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = ["nl2sql", *arguments]
    from nl2sql_proxy.cli import main

    sys.exit(main())
