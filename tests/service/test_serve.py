import json
import re

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from linkpilot.api import Client, InvalidError, UnavailableError
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service.settings import load_settings

FILE = """
max_links = 1
max_cells = 1
max_streams = 7
token_file = "secrets/token"

[profiles.dl]
preset = "nr-table2"
max_outage = 0.01
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    file = tmp_path / "pilot.toml"
    file.write_text(FILE, encoding, newline="\r\n")
    settings = load_settings(file, {"max_links": 5, "max_cells": None})
    assert (settings.max_links, settings.max_cells) == (5, 1)
    assert settings.token_file == tmp_path / "secrets" / "token"
    assert [(each.name, each.max_outage) for each in settings.profiles] == [("dl", 0.01)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-link = 1", "unknown key 'max-link'; did you mean 'max_links'?"),
        ("[profile.dl]", "did you mean 'profiles'?"),
        ("[profiles.dl]\nmax_outrage = 1", "[profiles.dl]: unknown key 'max_outrage'; did you"),
        ("[profiles.dl]\nrates = [1]\nmax_outage = '10%'", "max_outage"),
        ("[profiles.dl]\nrates = [1]\nmax_outage = 0,1", "line 3"),
        ("[[profiles]]\nname = 'dl'", "[profiles.NAME]"),
        ("max_links = 'many'", "max_links"),
    ],
)
def test_a_mistake_in_the_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "pilot.toml").write_text(text)
    with pytest.raises(InvalidError, match=rf"pilot\.toml.*{re.escape(cause)}"):
        load_settings(tmp_path / "pilot.toml", {})


def test_a_period_that_is_too_long_names_the_limit():
    with pytest.raises(InvalidError, match=r"checkpoint_every_s .* at most 1e6"):
        load_settings(None, {"checkpoint_every_s": 1e7})


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    (tmp_path / "pilot.toml").write_text(FILE.replace("token_file", "# token_file"))
    environment = {"LINKPILOT_MAX_LINKS": "2", "LINKPILOT_MAX_CELLS": "2"}
    flags = ("--config", tmp_path / "pilot.toml", "--max-links", 3)
    with ServerProcess(*flags, environment=environment) as server, Client(server.address) as pilot:
        assert len(pilot.step("dl", [1, 2], cell="a")) + len(pilot.step("dl", [1], cell="b")) == 3


def test_a_second_server_is_refused_and_sigterm_turns_health_off_first(tmp_path):
    socket = f"unix:{tmp_path}/pilot.sock"
    with ServerProcess("--listen", "127.0.0.1:0", "--listen", socket) as server:
        for flag, taken in [
            ("--listen", server.address),
            ("--listen", socket),
            ("--metrics", server.metrics_address),
        ]:
            with pytest.raises(UnavailableError, match=f"did not start: .*{re.escape(taken)}"):
                ServerProcess(flag, taken)
        with Client(socket) as pilot, grpc.insecure_channel(server.address) as channel:
            pilot.step("lte", [1])
            watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
            assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
            server.process.terminate()
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
            watch.cancel()
            assert server.process.wait() == 0
    assert [json.loads(line) for line in server.log][-1]["event"] == "stopped"
