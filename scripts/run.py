"""Sets up .venv on first use, then runs the demo, the tests or the linters in it.

python3 scripts/run.py demo [--once]
python3 scripts/run.py test [PYTEST ARGUMENTS]
python3 scripts/run.py lint
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / "bin"
LINTERS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]


def create_venv():
    if subprocess.run([sys.executable, "-m", "venv", VENV], check=False).returncode:
        sys.exit("Cannot create .venv. On Debian or Ubuntu, install python3-venv first.")


def install(target):
    """Does nothing if this pyproject.toml has been installed already."""
    stamp = VENV / f"installed{target.lstrip('.')}"
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not (BIN / "pip").exists():
        create_venv()
    print(f"Installing nl2sql and its libraries into {VENV}", file=sys.stderr)
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--no-compile", "--editable", target]
    if subprocess.run(pip, cwd=ROOT, check=False).returncode:
        sys.exit("The installation failed; see pip's message above, then run this again.")
    stamp.write_text(wanted)


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("nl2sql needs Python 3.11 or later.")
    job, *arguments = sys.argv[1:] or [""]
    if job not in ("demo", "test", "lint"):
        sys.exit(__doc__)
    # Only what is imported gets compiled, and each process would otherwise do that again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    install("." if job == "demo" else ".[dev]")
    if job == "demo":
        os.execv(BIN / "nl2sql", ["nl2sql", "demo", *arguments])
    os.chdir(ROOT)
    if job == "test":
        os.execv(BIN / "python", [BIN / "python", "-m", "pytest", "-n2", *arguments])
    statuses = [subprocess.call([BIN / tool, *options]) for tool, *options in LINTERS]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
