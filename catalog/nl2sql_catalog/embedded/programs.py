"""Finds or installs the PostgreSQL programs that an embedded server runs."""

import asyncio
import logging
import os
import pwd
import shutil
import stat
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Unavailable
from nl2sql_catalog.system.folders import cache_folder, exclusive, make_folder

log = logging.getLogger(__name__)

MAJOR_VERSION = "18"
SYSTEM_CACHE = Path("/var/cache/nl2sql")


def server_account() -> pwd.struct_passwd | None:
    """Returns the account for the server if we are root, as which PostgreSQL will not run."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("nl2sql")
    except KeyError:
        return pwd.getpwnam("nobody")


def is_public(folder: Path) -> bool:
    """True if other users can reach this folder."""
    real = folder.resolve()
    return all(step.stat().st_mode & stat.S_IXOTH for step in (real, *real.parents))


def programs_cache() -> Path:
    """Returns a folder for the programs that the server's account can read."""
    cache = cache_folder()
    if server_account() and not is_public(cache):
        return make_folder(SYSTEM_CACHE, "XDG_CACHE_HOME", mode=0o755)
    return cache


def find_programs(major: str = MAJOR_VERSION, named: str = "") -> Path:
    """Returns the folder that holds `postgres`, `initdb` and `psql`, installing them once."""
    if named:
        folder = Path(named).expanduser().absolute()
        for candidate in (folder / "bin", folder):
            if (candidate / "initdb").exists():
                return candidate
        raise BadInput(
            f"[store] programs: there is no initdb in {folder}",
            hint="Name the folder of a PostgreSQL installation that has pgvector.",
        )
    cache = programs_cache()
    prefix = cache / f"postgresql-{major}"
    installed = prefix / ".installed"
    with exclusive(cache / ".postgresql.lock"):
        if not installed.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(install_programs(major, prefix))
            installed.touch()
    return prefix / "bin"


async def install_programs(major: str, prefix: Path) -> None:
    import rattler  # Large, and needed once.

    downloads = programs_cache() / "conda"
    umask = os.umask(0o022)  # The server's account must be able to read what root installs.
    try:
        log.info("looking up PostgreSQL %s and pgvector on conda-forge", major)
        packages = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*", "pgvector"],
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(package.size or 0 for package in packages) / 1e6
        log.info("downloading PostgreSQL and pgvector (%.0f MB) into %s", megabytes, prefix)
        await rattler.install(packages, prefix, cache_dir=downloads / "packages")
    except Exception as error:  # rattler's errors share no base class.
        raise Unavailable(
            f"cannot install PostgreSQL {major} from conda-forge: {error}",
            hint="Check the network, or set [store] programs or [store] url.",
        ) from error
    finally:
        os.umask(umask)
