"""`sim`, `replay`, `load`, `demo` and `arena`, run as a user runs them."""

import json
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from linkpilot.cli.commands.sim import CHANNEL_NAMES
from linkpilot.cli.server_process import ServerProcess
from linkpilot.sim_client.synthetic import CHANNELS
from support import eventually, free_address, metric

COMMAND = [sys.executable, "-P", "-m", "linkpilot.cli"]
CONTENDERS = ["tracker", "param-ucb-m", "ra-klinf-lcb", "olla-sionna", "olla-srsran", "oracle"]


def linkpilot(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)


def succeeds(*arguments):
    done = linkpilot(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_demo_fits_a_terminal_and_the_tracker_leads(tmp_path):
    lines = succeeds("demo", "--plot", tmp_path / "demo.png").splitlines()
    overall = next(line for line in lines if line.strip().startswith("all"))
    shares = [float(each.rstrip("%")) for each in overall.split()[1::2]]
    assert len(shares) == 5
    assert shares[0] > max(shares[1:])
    assert len(overall) <= 80
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_sim_prints_json_and_leaves_nothing_on_the_server(server, client):
    report = json.loads(succeeds("sim", "--server", server.address, "--duration", 0.05, "--json"))
    assert [each["name"] for each in report["results"]] == CONTENDERS
    assert report["transmissions"] == 16 * 100
    assert client.list_profiles() == []


def test_sim_scores_by_an_objective_in_json_and_in_its_plot(server, client, tmp_path):
    options = ["--objective", "lower-tail", "--objective-parameter", 0.3, "--duration", 0.05]
    options += ["--links", 2, "--plot", tmp_path / "run.svg", "--server", server.address]
    report = json.loads(succeeds("sim", *options, "--json"))
    assert report["objective"]["objective_parameter"] == 0.3
    assert [each["name"] for each in report["results"]][-4:] == ["goodput-tracker", *CONTENDERS[3:]]
    assert all(each["value"] < each["goodput"] for each in report["results"])
    assert "lower-tail so far" in (tmp_path / "run.svg").read_text()
    assert client.list_profiles() == []


def test_replay_prints_a_table_of_mean_and_cvar(server, tmp_path):
    (tmp_path / "log.csv").write_text("time_s,snr_db\n0,10\n1,12\n2,9\n")
    options = ["--loss", "delivery-time", "--mean-weight", 2, "--cvar-weight", 3]
    output = succeeds("replay", tmp_path / "log.csv", "--server", server.address, *options)
    assert "2 × mean + 3 × CVaR at 0.95 of the delivery-time loss" in output
    assert "tracker, for goodput" in output


def test_the_help_names_every_channel():
    assert list(CHANNEL_NAMES) == list(CHANNELS)


def test_replay_shows_a_users_text_as_it_is(server, tmp_path):
    log, plot = tmp_path / r"[bold]$\x$.csv", tmp_path / "run.svg"
    log.write_text("Time (s);[/]SNR\n0;10,5\n0,5;-\n1;12\n2;9\n")
    output = succeeds("replay", log, "--server", server.address, "--plot", plot)
    for expected in (log.name, "[/]SNR", "3 rows", "1 with no value", "OLLA", "Modelled:"):
        assert expected in output
    assert log.name in plot.read_text()


def test_load_prints_percentiles_and_leaves_nothing_on_the_server(server, client):
    arguments = ("--links", 64, "--streams", 2, "--cells", 2, "--duration", 0.5, "--json")
    report = json.loads(succeeds("load", "--server", server.address, *arguments))
    assert report["decisions"] == 32 * report["steps"] > 0
    assert list(report["latency_s"]) == ["p50", "p90", "p99", "p99.9", "p100"]
    assert client.list_profiles() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replay", "no-such-log.csv"], "no-such-log.csv"),
        (["sim", "--max-outage", 10], "--max-outage"),
        (["sim", "--objective", "power", "--max-outage", 0.1], "--max-outage does not apply"),
        (["replay", "log.csv", "--cvar-level", 0.9, "--max-outage", 0.1], "--max-outage does not"),
        (["arena", "--objective", "mean", "--max-outage", 0.1], "--max-outage does not apply"),
        (["sim", "--plot", "run.txt"], ".png"),
        (["arena", "--plot", "run.txt"], ".png"),
        (["arena", "--plot", "no-such-folder/run.png"], "there is no folder"),
        (["arena", "--suite", "wifi", "--against", "ns-3"], "\"ns-3's sampler's rule\""),
        (["load", "--duration", "inf"], "--duration"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    done = linkpilot(*arguments)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_sim_forever_waits_for_its_server_and_outlives_it():
    address, exporter = free_address(), SimpleNamespace(metrics_address=free_address())
    options = ["--forever", "--policy", "tracker", "--links", "2", "--cell", "a", "--cell", "b"]
    options += ["--name", "lab", "--server", address, "--metrics", exporter.metrics_address]

    def missed_steps():
        with suppress(OSError):
            return [metric(exporter, "linkpilot_sim_missed_steps_total")]

    def is_fed(server):
        labels = {"cell": "b", "profile": "lab-tracker"}
        return metric(server, "linkpilot_transmissions_total", **labels)

    with subprocess.Popen([*COMMAND, "sim", "--json", *options], stdout=subprocess.PIPE) as sim:
        try:
            eventually(missed_steps, 120)
            with ServerProcess("--listen", address) as server:
                eventually(lambda: is_fed(server))
                before = missed_steps()
                server.kill()
            eventually(lambda: missed_steps() > before)
            with ServerProcess("--listen", address) as server:
                eventually(lambda: is_fed(server))
                sim.send_signal(signal.SIGTERM)
                report = json.loads(sim.communicate(timeout=60)[0])
        finally:
            sim.kill()
    assert sim.returncode == 0
    assert report["transmissions"] > 0
