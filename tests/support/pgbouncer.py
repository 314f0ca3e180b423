"""Debian's PgBouncer, as a peer to measure against and as an upstream."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from nl2sql_catalog.embedded.programs import server_account
from tests.support import debian
from tests.support.servers import ADMIN, PASSWORD, Address, eventually, free_port


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def run_pgbouncer(postgres, pool_mode="session", pool_size=50, role=None):
    """With `role`, every login becomes that role, also the one named ROLE.project."""
    program = debian.find("pgbouncer", "usr/sbin/pgbouncer")
    port, users = free_port(), [ADMIN, f"{role}.project"]
    forced = f" user={role} password={PASSWORD}" if role else ""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "users").write_text("".join(f'"{user}" "{PASSWORD}"\n' for user in users))
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}{forced}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\npool_mode = {pool_mode}\n"
            f"default_pool_size = {pool_size}\nlog_connections = 0\nlog_disconnections = 0\n"
        )
        if account := server_account():  # It too refuses to run as root.
            for path in (folder, *folder.iterdir()):
                shutil.chown(path, account.pw_uid)
        process = subprocess.Popen(
            [program, "-q", folder / "pgbouncer.ini"],
            user=account and account.pw_uid,
            env=debian.environment(),
            start_new_session=True,
        )
        try:
            eventually(lambda: accepts(port))
            yield Address(port, postgres.programs)
        finally:
            process.kill()
            process.wait()
