from dataclasses import dataclass

import pytest

from tests.support.servers import Address


@dataclass
class Setup:
    """One database, as reached directly and through nl2sql."""

    direct: Address
    proxy: Address
    database: str


@pytest.fixture(scope="module", params=["postgresql"])
def setup(postgres, shared_proxy):
    with postgres.copy_of_library() as database:
        yield Setup(postgres, shared_proxy, database)
