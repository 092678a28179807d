"""The promises about state, on real processes."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from keeping import PROFILES, play, started
from linkpilot.api import Client, Outcomes
from linkpilot.api.errors import UnavailableError
from linkpilot.cli.backups import back_up
from linkpilot.cli.connection import Target
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.watching import await_checkpoint
from linkpilot.service import Engine
from support import eventually, metric

OFTEN = ("--checkpoint-every-s", 0.01)


def test_one_seeded_run_plain_with_checkpoints_and_across_a_clean_restart(file):
    def run(pilot, slots):
        return [play(pilot, each.name, slots, links=range(300)) for each in profiles]

    plain, profiles = Engine(), (PROFILES[0], PROFILES[2])
    with ServerProcess("--state", file, *OFTEN) as server, Client(server.address) as client:
        for profile in profiles:
            assert client.put_profile(profile) == plain.put_profile(profile)
        assert run(client, range(60)) == run(plain, range(60))
        assert metric(server, "linkpilot_checkpoint_bytes_total") > 0
    with ServerProcess("--state", file, "--checkpoint-every-s", 1000) as server:
        with Client(server.address) as client:
            assert run(client, range(60, 90)) == run(plain, range(60, 90))
        assert server.stop() == 0  # and only this saves
    assert list(file.parent.iterdir()) == [file]
    assert file.stat().st_mode & 0o077 == 0
    with ServerProcess("--state", file) as server, Client(server.address) as client:
        assert run(client, range(90, 120)) == run(plain, range(90, 120))


def test_kills_mid_checkpoint_under_eight_clients_and_ten_million_unanswered_decisions():
    command = [sys.executable, "-m", "linkpilot.cli", "soak", "--kills", "3", "--json"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    report = json.loads(finished.stdout)
    assert report["kills"] == 3
    assert min(report["requests"], report["administrative_changes"]) > 0
    assert report["miscounted_links"] == report["lost_administrative_changes"] == 0
    assert report["decisions"] >= 10_000_000
    assert report["links_expired"] > 0.95 * report["links_created"]
    assert report["late_memory_mb"] < 1.1 * report["early_memory_mb"]


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")])
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_file_that_is_deleted_is_written_again(file, lose, ending):
    with ServerProcess("--state", file, *OFTEN) as server, Client(server.address) as client:
        client.put_profile(PROFILES[0])
        play(client, "tracker", range(5))
        await_checkpoint(server)
        lose(file)
        client.set_allowed_arms("lte", 7, [1])
        await_checkpoint(server)
        assert metric(server, "linkpilot_store_failures_total") > 0
        assert metric(server, "linkpilot_store_up") == 1
        assert getattr(server, ending)() == {"stop": 0, "kill": -9}[ending]
    with started(file) as keeper:
        assert keeper.engine.get_link("tracker", 1, cell="c").summary.decisions == 5
        assert keeper.engine.step("lte", [7]).arm == [1]


@pytest.mark.parametrize("how", ["renamed over", "copied over", "folder deleted"])
def test_a_file_that_cannot_be_written_again_fails_the_store(tmp_path, how):
    file, other = tmp_path / "folder" / "state.db", tmp_path / "other"
    file.parent.mkdir()
    other.write_bytes(b"somebody's")
    with (
        ServerProcess("--state", file, *OFTEN) as server,
        Client(server.address, admin_deadline_s=0.3) as client,
    ):
        if how == "folder deleted":
            shutil.rmtree(file.parent)
        else:
            {"renamed over": shutil.move, "copied over": shutil.copy}[how](other, file)
        with pytest.raises(UnavailableError):
            client.put_profile(PROFILES[0])
        eventually(lambda: metric(server, "linkpilot_store_up") == 0)
        assert len(client.step("lte", [1])) == 1
        assert server.stop() == 1
        assert "state.db was" in server.log[-1]
    assert how == "folder deleted" or file.read_bytes() == b"somebody's"


def test_a_second_server_on_the_file_is_refused_under_any_name(file):
    alias = file.with_name("alias.db")
    alias.symlink_to(file)
    with (
        ServerProcess("--state", file),
        pytest.raises(UnavailableError, match=r"alias\.db is in use"),
    ):
        ServerProcess("--state", alias)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_stops_administration_but_not_decisions(file):
    def limit_files_to(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    links = np.arange(2000)
    with (
        ServerProcess("--state", file, "--checkpoint-every-s", 0.05) as server,
        Client(server.address, admin_deadline_s=1) as client,
    ):
        client.step("nr-table2", [0])
        await_checkpoint(server)
        limit_files_to(file.stat().st_size)
        client.step("nr-table2", outcomes=Outcomes(links, arm=0, acks=3))
        eventually(lambda: metric(server, "linkpilot_store_up") == 0)
        assert metric(server, "linkpilot_store_failures_total") > 0
        eventually(lambda: any("the store failed" in line for line in server.log.copy()))
        with pytest.raises(UnavailableError):
            client.delete_link("nr-table2", 5)
        assert len(client.step("nr-table2", links)) == len(links)
        assert back_up(Target(server.address), file.with_name("backup.db"), 60).cells == 1

        limit_files_to(resource.RLIM_INFINITY)
        await_checkpoint(server)
        assert metric(server, "linkpilot_store_up") == 1
        limit_files_to(0)
        client.step("nr-table2", outcomes=Outcomes(links, arm=0, acks=1))
        assert server.stop() == 1
        assert "was not saved" in server.log[-1]
    with ServerProcess("--state", file) as server, Client(server.address) as client:
        assert client.get_link("nr-table2", 5).summary.acks == 3


def test_the_settings_file_sets_targets_but_never_discards_learning(file):
    def start(profiles):
        config.write_text(profiles)
        return ServerProcess("--state", file, "--config", config)

    config = file.with_name("linkpilot.toml")
    server = start("[profiles.a]\nrates = [1, 2]\n[profiles.b]\nrates = [1]")
    with server, Client(server.address) as client:
        client.step("a", [1])
    with pytest.raises(UnavailableError, match=r"linkpilot\.toml.*state\.db.*other rates"):
        start("[profiles.a]\nrates = [1, 3]")
    server = start("[profiles.a]\nrates = [1, 2]\nmax_outage = 0.2")
    with server, Client(server.address) as client:
        assert [each.max_outage for each in client.list_profiles()] == [0.2, 0.1]
        assert not client.step("a", [1]).created[0]
    [warning] = [json.loads(line) for line in server.log if '"warning"' in line]
    assert (warning["was"], warning["now"]) == ({"max_outage": 0.1}, {"max_outage": 0.2})
