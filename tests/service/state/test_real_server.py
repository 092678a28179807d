"""The promises about state, on real processes."""

import json
import resource
import subprocess
import sys

import numpy as np
import pytest

from keeping import PROFILES, play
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
