"""Debian's packages, unpacked into the cache where the system lacks them. Needs no root."""

import os
import subprocess
from pathlib import Path

from nl2sql_catalog.embedded.programs import programs_cache
from nl2sql_catalog.system.folders import exclusive


def _root():
    return programs_cache() / "debian"


def environment():
    places = (
        "usr/lib/*-linux-*",
        "usr/lib/*-linux-*/pulseaudio",
        "usr/lib/*-linux-*/systemd",
        "lib/*-linux-*",
    )
    libraries = [folder for place in places for folder in _root().glob(place)]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}


def find(packages, pattern):
    """The file that matches the pattern, which these packages provide."""

    def look():
        return next((file for base in (_root(), Path("/")) for file in base.glob(pattern)), None)

    with exclusive(programs_cache() / ".debian.lock"):
        if not look():
            _unpack(packages.split())
    assert look(), f"{packages} did not provide {pattern}"
    return look()


def _unpack(packages):
    work = programs_cache() / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    places = [f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "Debug::NoLocking=1"]
    apt = ["apt-get", "-qq", *(f"-o{place}" for place in places)]
    subprocess.run([*apt, "update"], check=True)
    download = ["install", "--yes", "--download-only", "--no-install-recommends"]
    subprocess.run([*apt, *download, *packages], check=True)
    for package in (work / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, _root()], check=True)
        package.unlink()
