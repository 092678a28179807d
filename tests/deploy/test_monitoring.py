"""The dashboard and the rules, against a real Prometheus, server and simulated client."""

import json
import math
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest

from deploy_support import DEPLOY, REPOSITORY, compose_services, output_of, replaced, running
from linkpilot.cli.server_process import ServerProcess
from support import eventually, free_address

pytestmark = pytest.mark.system

RULES = DEPLOY / "prometheus"
DASHBOARD = (DEPLOY / "grafana" / "dashboards" / "linkpilot.json").read_text()
PANELS = [panel for panel in json.loads(DASHBOARD)["panels"] if panel["type"] != "row"]
ALERTS = (RULES / "alerts.yml").read_text()
MANUAL = REPOSITORY / "docs/operations/monitoring.md"


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as reply:
            return json.load(reply)["data"]

    def values(self, expression, cell=".*", profile=".*"):
        """Variables are filled in as Grafana would."""
        variables = {"$cell": cell, "$profile": profile, "$__rate_interval": "20s"}
        series = self.get("query", query=replaced(expression, variables))["result"]
        return [float(each["value"][1]) for each in series]

    def is_ready(self):
        try:
            sent = "count_over_time(linkpilot_sim_transmissions_total[1m]) > 8"
            return self.values(sent) and self.values("{__name__=~'.*outage_burn.*'}")
        except OSError:
            return False


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """The compose file's three programs, on free loopback ports and with quicker scrapes."""
    folder, sim_metrics, address = tmp_path_factory.mktemp("stack"), free_address(), free_address()
    shutil.copytree(RULES, folder, dirs_exist_ok=True)
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess("--state", folder / "state.db"))
        moved = {"server:50051": server.address, "0.0.0.0:9465": sim_metrics}
        sim = [moved.get(each, each) for each in compose_services()["sim"]["command"]]
        stack.enter_context(running([sys.executable, "-m", "linkpilot.cli", *sim]))
        config = folder / "prometheus.yml"
        moved = {"server:9464": server.metrics_address, "sim:9465": sim_metrics, "5s": "500ms"}
        config.write_text(replaced(config.read_text(), moved))
        command = ["prometheus", f"--config.file={config}", f"--web.listen-address={address}"]
        command.append(f"--storage.tsdb.path={folder / 'data'}")
        stack.enter_context(running(command, stderr=subprocess.DEVNULL))
        prometheus = Prometheus(address)
        eventually(prometheus.is_ready, timeout_s=120)
        yield prometheus


def queries(title):
    panel = next(panel for panel in PANELS if panel["title"] == title)
    return [target["expr"] for target in panel["targets"]]


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: f"{panel['id']} {panel['title']}")
@pytest.mark.parametrize("chosen", [(".*", ".*"), ("cell-a", "sim-tracker")], ids=["all", "one"])
def test_every_query_has_data(prometheus, panel, chosen):
    assert panel["targets"]
    for target in panel["targets"]:
        values = prometheus.values(target["expr"], *chosen)
        assert values, target["expr"]
        assert all(map(math.isfinite, values)), target["expr"]


def test_the_filters_offer_the_cells_and_profiles(prometheus):
    offered = {
        label: prometheus.get(f"label/{label}/values", **{"match[]": metric})
        for metric, label in re.findall(r"label_values\((\w+), (\w+)\)", DASHBOARD)
    }
    assert offered == {"cell": ["cell-a", "cell-b"], "profile": ["sim-param-ucb-m", "sim-tracker"]}
    assert prometheus.values(queries("Outage")[0], cell="elsewhere") == []


def test_the_server_sees_the_goodput_that_the_simulator_made(prometheus):
    (seen,) = prometheus.values(queries("Goodput")[0], profile="sim-tracker")
    simulated = queries("Goodput beside OLLA and the oracle")[0]
    (true,) = prometheus.values(
        f"{simulated} and on (policy) linkpilot_sim_regret{{policy='tracker'}}"
    )
    assert seen == pytest.approx(true, rel=0.15)
    assert sum(prometheus.values(queries("Arms chosen by $profile")[0])) == pytest.approx(1)


def exposed_metrics(prometheus):
    return {name for name in prometheus.get("metadata") if name.startswith("linkpilot_")}


def test_rules_and_panels_use_only_metrics_that_exist(prometheus):
    """A misspelt name would hide behind `or vector(0)`, or in an alert that never fires."""
    text = DASHBOARD + ALERTS + (RULES / "rules.yml").read_text()
    used = set(re.findall(r"(?<![\w:])linkpilot_\w+", text))
    families = {re.sub("_(total|bucket|count|sum)$", "", name) for name in used}
    assert families <= {name.removesuffix("_total") for name in exposed_metrics(prometheus)}


def test_the_manual_names_every_metric_and_alert(prometheus):
    manual = MANUAL.read_text()
    names = [name.removeprefix("linkpilot_") for name in exposed_metrics(prometheus)]
    names += re.findall(r"alert: (\w+)", ALERTS)
    names = [name for name in names if not name.endswith("_created") or "links" in name]
    assert [name for name in names if f"`{name}" not in manual] == []


def test_promtool_accepts_the_configuration_and_each_alert_passes_a_test():
    output_of("promtool", "check", "config", RULES / "prometheus.yml")
    output_of("promtool", "test", "rules", RULES / "alerts_test.yml")
    tests = (RULES / "alerts_test.yml").read_text()
    fired = re.findall(r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:", tests)
    assert set(fired) == set(re.findall(r"alert: (\w+)", ALERTS))


def test_the_committed_dashboard_is_what_grafanas_sdk_builds():
    assert output_of(sys.executable, DEPLOY / "grafana" / "dashboard.py") == DASHBOARD
