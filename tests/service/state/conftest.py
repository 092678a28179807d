from contextlib import closing

import pytest

from linkpilot.service.state.sqlite_store import SqliteStore
from programs import Valkey


@pytest.fixture
def file(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as process:
        yield process


@pytest.fixture
def sqlite_store(file):
    with closing(SqliteStore(file)) as store:
        yield store
