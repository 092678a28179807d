"""Builds adapters/ns3 against the real ns-3 and gRPC, and runs it against a real server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import eventually, free_address

pytestmark = pytest.mark.system

COMPARISON = Path(__file__).parents[2] / "benchmarks" / "against_ns3.py"
ACKS_ALONE = "--ns3::LinkpilotWifiManager::UseSnr=false"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return tmp_path_factory.mktemp("ns3")


@pytest.fixture(scope="module", autouse=True)
def comparison(build):
    """Goodput by scenario and manager. The comparison also builds the programs."""
    scenarios = ["still 45 m", "fading 3 Hz", "10 stations"]
    options = ["--build", build, "--radios", "802.11n", "--seeds", "2", "--scenarios", *scenarios]
    rows = json.loads(subprocess.check_output([sys.executable, COMPARISON, "--json", *options]))
    return {row["scenario"]: row["goodput_mbps"] for row in rows}


@pytest.fixture
def command(build, server):
    return lambda options: [build / "wifi-example", f"--server={server.address}", *options.split()]


@pytest.fixture
def goodput(command):
    return lambda options: json.loads(subprocess.check_output(command(options)))["goodput_mbps"]


@pytest.mark.parametrize("ours", ["ACKs alone", "With SNR"])
@pytest.mark.parametrize(
    ("scenario", "least_ratio"), [("still 45 m", 0.98), ("fading 3 Hz", 1.1), ("10 stations", 0.9)]
)
def test_against_minstrel_and_thompson(comparison, scenario, least_ratio, ours):
    mbps = comparison[scenario]
    assert mbps[ours] > least_ratio * max(mbps["Minstrel-HT"], mbps["Thompson"])


@pytest.mark.parametrize(
    "radio",
    [
        "--standard=802.11a",
        "--standard=802.11g",
        "--standard=802.11n --width=40 --streams=2",
        "--standard=802.11n --ns3::WifiMac::BE_MaxAmpduSize=0",
        "--standard=802.11n --ns3::WifiRemoteStationManager::RtsCtsThreshold=0",
        "--standard=802.11ac --width=80",
        "--standard=802.11ax --streams=2",
    ],
)
def test_acks_alone_come_close_to_the_ideal_manager(goodput, radio):
    link = f"{radio} --distance=40 --seconds=0.5"
    assert goodput(f"{link} {ACKS_ALONE}") > 0.93 * goodput(f"{link} --manager=Ideal") > 0


def test_runs_repeat_and_leave_nothing_on_the_server(goodput, client):
    options = "--stations=2 --doppler=5 --seconds=1"
    assert goodput(options) == goodput(options) != goodput(f"{options} --RngRun=2")
    assert client.list_profiles() == []
    assert not client.list_links().links


def test_the_server_hears_of_each_stations_frames(command, client):
    def busy_links():
        links = [each for each in client.list_links().links if each.acks > 1_000]
        return len(links) == 2 and links

    options = "--standard=802.11ac --width=40 --streams=2 --stations=2 --distance=20 --seconds=1000"
    with subprocess.Popen(command(options)) as simulation:
        try:
            links = eventually(busy_links, timeout_s=120)
            (profile,) = client.list_profiles()
            detail = client.get_link(profile.name, links[0].link, cell=links[0].cell)
        finally:
            simulation.kill()
    assert len(profile.labels) == 38  # 802.11ac has no MCS 9 in 20 MHz
    assert profile.thresholds_db[:8] == pytest.approx(
        client.get_profile("802.11n-20mhz-1ss-gi800").thresholds_db, abs=1.5
    )
    # 16 dBm, less 85.7 dB over 20 m, over a noise floor of -94 dBm, and 3 dB from two antennas.
    assert detail.details["snr_db"] + detail.details["report_bias_db"] == pytest.approx(27.3, abs=1)


def test_a_missing_server_stops_the_simulation_and_is_named(command):
    address = free_address()
    ran = subprocess.run(command(f"--server={address}"), capture_output=True, text=True)
    assert ran.returncode != 0
    assert f"linkpilot at {address}" in ran.stderr
    assert ran.stdout == ""


def test_the_client_example_finds_its_links_mcs(build, server, client):
    lines = subprocess.check_output([build / "client-example", server.address], text=True)
    uses = {line.split(":")[0]: int(line.split()[2]) for line in lines.splitlines()}
    assert uses["MCS 17"] > 0.7 * sum(uses.values())
