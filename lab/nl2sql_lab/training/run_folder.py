"""The folder of one run, which keeps each finished phase so that the run can resume."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.system.folders import make_folder

_ANOTHER = "Give --out a new or empty folder."


@dataclass(frozen=True)
class RunFolder:
    """The folder that keeps each finished phase of a training, so that it can resume."""

    path: Path

    @property
    def is_leader(self) -> bool:
        """True in the first process. `accelerate launch` starts one for each GPU."""
        return os.environ.get("RANK", "0") == "0"

    @contextmanager
    def claimed(self, orders: Mapping[str, object]) -> Iterator[None]:
        """Takes the folder. Only a run with the same orders may go on from an earlier one."""
        make_folder(self.path, "--out", mode=0o700)
        lock = os.open(self.path, os.O_RDONLY)
        try:
            if self.is_leader:
                self._take(lock)
            earlier = self.once("run", lambda: orders)
            for key, value in orders.items():
                if earlier.get(key) != value:
                    change = f"{key} was {earlier.get(key)!r}, not {value!r}"
                    raise BadInput(
                        f"{self.path} holds a run where {change}",
                        hint="Repeat that run's command to resume it, or give --out a new folder.",
                    )
            yield
        finally:
            os.close(lock)

    def once(self, phase: str, work: Callable[[], object]) -> Any:
        """Does a phase unless it was done before, and returns its result as read from JSON."""
        file = self.path / f"{phase}.json"
        if self.is_leader and not file.exists():
            self.write(file.name, json.dumps(work(), indent=1, default=asdict))
        while not file.exists():
            time.sleep(0.2)
        with suppress(ValueError):
            return json.loads(file.read_bytes())
        raise BadInput(f"{file} is damaged", hint="Delete it, and that phase is done again.")

    def write(self, name: str, text: str) -> Path:
        with self.replacing(name) as draft:
            draft.write_text(text, "utf-8", "replace")
        return self.path / name

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Gives a draft path to write to, so that the file is there whole or not at all."""
        draft = self.path / f".{name}.draft"
        try:
            yield draft
            draft.rename(self.path / name)
        except OSError as error:
            message = f"cannot write {self.path / name}: {error.strerror}"
            raise Nl2sqlError(message, hint="Make room, and run this again.") from None

    def _take(self, lock: int) -> None:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another run is using {self.path}", hint=_ANOTHER) from None
        if not (self.path / "run.json").exists() and any(self.path.glob("[!.]*")):
            raise BadInput(f"{self.path} holds other files", hint=_ANOTHER)
