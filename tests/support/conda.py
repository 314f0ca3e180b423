"""conda-forge's packages, installed into the cache on first use."""

import asyncio

import rattler

from nl2sql_catalog.embedded.programs import programs_cache
from nl2sql_catalog.system.folders import exclusive


def find(packages, program):
    prefix = programs_cache() / packages.split()[0]

    async def install():
        found = rattler.VirtualPackage.detect()
        solved = await rattler.solve(["conda-forge"], packages.split(), virtual_packages=found)
        await rattler.install(solved, prefix, show_progress=False)
        (prefix / ".installed").touch()

    with exclusive(programs_cache() / ".conda.lock"):
        if not (prefix / ".installed").exists():
            asyncio.run(install())
    return prefix / "bin" / program
