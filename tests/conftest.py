import pytest

from linkpilot.api import Client
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service import Engine


@pytest.fixture(scope="session")
def server():
    """One real server for all tests that need no settings of their own."""
    with ServerProcess() as process:
        yield process


@pytest.fixture
def client(server):
    """A Client of the shared server, which is emptied afterwards."""
    with Client(server.address, deadline_s=60) as pilot:
        yield pilot
        for profile in pilot.list_profiles():
            pilot.delete_profile(profile.name)


@pytest.fixture
def engine():
    return Engine()


@pytest.fixture(params=["engine", "client"])
def pilot(request):
    """Runs a test in-process and over gRPC."""
    return request.getfixturevalue(request.param)
