import sqlite3
from contextlib import closing

import grpc
import pytest

from keeping import PROFILES, play, started
from linkpilot.api import Client, Profile
from linkpilot.api.errors import AccessError, ConflictError, LimitError
from linkpilot.cli.backups import back_up, restore
from linkpilot.cli.connection import Target
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import await_checkpoint
from linkpilot.v1 import backup_pb2, backup_pb2_grpc

TOKEN, ADMIN_TOKEN = "an-ordinary-token-123", "an-admin-token-456789"


class Running:
    def __init__(self, folder):
        self.folder = folder
        (folder / "admin").write_text(ADMIN_TOKEN)
        (folder / "user").write_text(TOKEN)
        self.start()

    def start(self):
        self.server = ServerProcess(
            *("--state", self.folder / "state.db", "--checkpoint-every-s", 0.05),
            *("--token-file", self.folder / "user", "--admin-token-file", self.folder / "admin"),
            *("--max-memory-mb", 4),
        )
        self.target = Target(self.server.address, token_file=self.folder / "admin")
        self.client = Client(self.server.address, token=ADMIN_TOKEN, deadline_s=60)

    def kill(self):
        self.client.close()
        self.server.kill()

    def described(self):
        links = self.client.list_links().links
        return self.client.list_profiles(), [(each.link, each.decisions) for each in links]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    running = Running(tmp_path_factory.mktemp("server"))
    running.client.put_profile(PROFILES[0])
    play(running.client, "tracker", range(20))
    yield running
    running.kill()


def test_a_restore_goes_back_to_the_back_up_and_lasts(running, file):
    at_backup = running.described()
    assert back_up(running.target, file, 60) == (1, 1)
    backed_up = file.read_bytes()
    expected = play(running.client, "tracker", range(20, 50))
    running.client.put_profile(Profile(name="later", rates=(1,)))
    instance_id = running.client.step("later", [1], cell="later").instance_id

    assert restore(running.target, file, 60) == (1, 1)
    assert running.described() == at_backup
    assert running.client.step("tracker", cell="c").instance_id != instance_id
    assert play(running.client, "tracker", range(20, 50)) == expected
    played = running.described()
    await_checkpoint(running.server)
    running.kill()
    running.start()
    assert running.described() == played

    assert (file.read_bytes(), list(file.parent.iterdir())) == (backed_up, [file])
    with started(file) as keeper:
        assert play(keeper.engine, "tracker", range(20, 50)) == expected


def test_both_need_the_admin_token(running, file):
    ordinary = Target(running.server.address, token_file=running.folder / "user")
    with pytest.raises(AccessError, match="admin token"):
        back_up(ordinary, file, 60)
    assert list(file.parent.iterdir()) == []
    back_up(running.target, file, 60)
    with pytest.raises(AccessError, match="admin token"):
        restore(ordinary, file, 60)


def test_a_back_up_overwrites_nothing(running, file):
    file.write_text("precious")
    with pytest.raises(ConflictError, match="exists"):
        back_up(running.target, file, 60)
    assert file.read_text() == "precious"


@pytest.mark.parametrize(
    ("damage", "error", "reason"),
    [
        ("DELETE FROM cells WHERE key LIKE 'links/%'", ConflictError, "missing"),
        ("UPDATE profiles SET name = 'other'", ConflictError, "checksum"),
        ("UPDATE cells SET record = zeroblob(3000000)", LimitError, "max_memory_mb"),
    ],
)
def test_an_unsound_back_up_changes_nothing(running, file, damage, error, reason):
    back_up(running.target, file, 60)
    with closing(sqlite3.connect(file)) as database:
        database.executescript(damage)
    play(running.client, "tracker", [60])
    before = running.described()
    with pytest.raises(error, match=reason):
        restore(running.target, file, 60)
    assert running.described() == before


def test_a_restore_that_is_cut_short_changes_nothing(running):
    before, metadata = running.described(), running.client.connection.metadata(None)
    with grpc.insecure_channel(running.server.address) as channel:
        stub = backup_pb2_grpc.BackupServiceStub(channel)
        profile, *_ = stub.Backup(backup_pb2.BackupRequest(), metadata=metadata)
        with pytest.raises(grpc.RpcError, match="cut short"):
            stub.Restore(
                iter([backup_pb2.RestoreRequest(record=profile.record)]), metadata=metadata
            )
    assert running.described() == before


def test_a_server_without_state_says_so(server, file):
    with pytest.raises(ConflictError, match="--state off"):
        back_up(Target(server.address), file, 60)
