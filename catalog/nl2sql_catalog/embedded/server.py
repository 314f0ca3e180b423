"""A private PostgreSQL server, shared by all processes that use its folder."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from nl2sql_catalog.databases.postgres.url import PostgresUrl
from nl2sql_catalog.embedded.programs import (
    MAJOR_VERSION,
    find_programs,
    is_public,
    server_account,
)
from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.system.folders import exclusive

SUPERUSER = "nl2sql"
START_SECONDS = 120
STOP_SECONDS = 30
LONGEST_FOLDER = 60  # The whole path of a socket may have about 100 bytes.
_SOCKET_PREFIX = "nl2sql-socket-"
# Lines of postmaster.pid.
_PID, _STARTED, _PORT, _SOCKET_FOLDER, _STATUS = 0, 2, 3, 4, 7


class EmbeddedServer:
    """A PostgreSQL server that runs for as long as any process uses its folder.

    The superuser and the `trusted` roles connect by a private socket. Others need their password.
    """

    def __init__(
        self,
        folder: Path,
        *,
        programs: str = "",
        major: str = MAJOR_VERSION,
        settings: Mapping[str, str] | None = None,
        trusted: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.data = folder / "data"
        self._named_programs = programs
        self._major = major
        self._trusted = ",".join([SUPERUSER, *trusted])
        self._settings = {"listen_addresses": "", "port": "5432", **(settings or {})}
        self._membership: IO[str] | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def programs(self) -> Path:
        version = self.data / "PG_VERSION"
        major = version.read_text().strip() if version.exists() else self._major
        return find_programs(major, self._named_programs)

    def join(self) -> PostgresUrl:
        """Starts the server unless it runs, and counts this process among its users."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with exclusive(self.folder / "turn.lock"):
            if self._membership is None:
                self._membership = (self.folder / "users.lock").open("a")
                fcntl.flock(self._membership, fcntl.LOCK_SH)
            if not self.data.exists():
                self._create()
            state = self._wait_until_ready()
        return PostgresUrl(state[_SOCKET_FOLDER], int(state[_PORT]), SUPERUSER, "postgres")

    def leave(self) -> None:
        """Ends this process's use of the server, and stops it if no other process uses it."""
        if self._membership is None:
            return
        with exclusive(self.folder / "turn.lock"), self._membership, suppress(BlockingIOError):
            fcntl.flock(self._membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._stop()
        self._membership = None

    def _create(self) -> None:
        """Runs initdb in a draft folder, so that an interruption leaves no half-made server."""
        draft = self.folder / "data.draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        _hand_over(draft)
        options = ["-U", SUPERUSER, "-E", "UTF8", "--locale=C", "--auth=trust"]
        with self._spawn("initdb", draft, options) as initdb:
            if initdb.wait():
                raise self._failure("cannot create")
        (draft / "pg_hba.conf").write_text(
            f"local all {self._trusted} trust\n"
            "local all all scram-sha-256\n"
            "host all all samehost scram-sha-256\n"
        )
        draft.rename(self.data)

    def _wait_until_ready(self) -> list[str]:
        deadline = time.monotonic() + START_SECONDS
        started = False
        while time.monotonic() < deadline:
            state = self._state()
            if state and state[_STATUS:] and state[_STATUS].strip() in ("ready", "standby"):
                return state
            if not state and not started:
                self._start()
                started = True
            elif not state and self._child and self._child.poll() is not None:
                raise self._failure("cannot start")
            time.sleep(0.02)
        raise self._failure("timed out waiting for")

    def _start(self) -> None:
        self._remove_socket_folder(self._pid_file())
        # A crashed server's pid may have gone to another process, which PostgreSQL would mind.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        sockets = Path(tempfile.mkdtemp(prefix=_SOCKET_PREFIX, dir=self._home_of_sockets()))
        _hand_over(sockets)
        settings = self._settings | {"unix_socket_directories": str(sockets)}
        self._child = self._spawn(
            "postgres", self.data, [f"--{name}={value}" for name, value in settings.items()]
        )

    def _home_of_sockets(self) -> Path:
        """Avoids /tmp where it can, since a service may have one that no other process sees."""
        if server_account():  # It may not reach into our folder.
            return Path("/run" if os.access("/run", os.W_OK) else "/tmp")
        is_plain = re.fullmatch(r"[\w/.-]+", str(self.folder), re.ASCII)  # It goes into a list.
        return self.folder if is_plain and len(str(self.folder)) <= LONGEST_FOLDER else Path("/tmp")

    def _stop(self) -> None:
        if state := self._state():
            os.kill(int(state[_PID]), signal.SIGINT)
            deadline = time.monotonic() + STOP_SECONDS
            while self._state() and time.monotonic() < deadline:
                time.sleep(0.02)
            self._remove_socket_folder(state)
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(1)

    def _pid_file(self) -> list[str]:
        try:
            return (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []

    def _state(self) -> list[str] | None:
        """Returns the lines of postmaster.pid, if the process that wrote them is alive."""
        if self._child:
            self._child.poll()
        lines = self._pid_file()
        try:
            process = psutil.Process(int(lines[_PID]))
            alive = process.status() != psutil.STATUS_ZOMBIE and process.name() == "postgres"
            return lines if alive and self._is_ours(process, lines) else None
        except (IndexError, ValueError, psutil.Error):
            return None

    def _is_ours(self, process: psutil.Process, lines: list[str]) -> bool:
        try:
            return self.data.samefile(process.cwd())
        except (psutil.AccessDenied, OSError):
            return abs(process.create_time() - int(lines[_STARTED])) < 60

    def _spawn(self, program: str, data: Path, options: list[str]) -> subprocess.Popen[bytes]:
        demotion: dict[str, Any] = {}
        path = str(data)
        with (self.folder / "server.log").open("ab") as log, ExitStack() as opened:
            if account := server_account():
                demotion = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
                # Lead it to its data without opening up the folders above.
                if not is_public(data.parent):
                    opened.callback(os.close, descriptor := os.open(data, os.O_RDONLY))
                    path, demotion["pass_fds"] = f"/proc/self/fd/{descriptor}", [descriptor]
            command = [str(self.programs() / program), "-D", path, *options]
            try:
                return subprocess.Popen(
                    command,
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={"PATH": os.defpath, "LC_ALL": "C"},
                    start_new_session=True,
                    **demotion,
                )
            except OSError as error:
                raise Unavailable(
                    f"cannot run {command[0]}: {error.strerror}",
                    hint="The programs must lie in a folder that every user can read.",
                ) from error

    @staticmethod
    def _remove_socket_folder(lines: list[str]) -> None:
        if lines[_SOCKET_FOLDER:] and Path(lines[_SOCKET_FOLDER]).name.startswith(_SOCKET_PREFIX):
            shutil.rmtree(lines[_SOCKET_FOLDER], ignore_errors=True)

    def _failure(self, what: str) -> Unavailable:
        log = self.folder / "server.log"
        last_lines = log.read_text(errors="replace").strip().splitlines()[-3:]
        return Unavailable(
            f"{what} the embedded PostgreSQL server: {' '.join(last_lines)}", hint=f"See {log}."
        )


def _hand_over(path: Path) -> None:
    if account := server_account():
        os.chown(path, account.pw_uid, account.pw_gid)
