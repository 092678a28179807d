from pathlib import Path

import pytest

from deploy_support import compose_services

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def services():
    return compose_services()


def test_ports_are_published_on_loopback_alone(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_every_container_is_confined(services):
    assert all(each["read_only"] and each["cap_drop"] == ["ALL"] for each in services.values())


def test_grafana_has_no_account(services):
    environment = services["grafana"]["environment"]
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert environment["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_grafana_finds_the_dashboard_and_prometheus(services):
    import yaml

    mounts = {each["target"]: Path(each["source"]) for each in services["grafana"]["volumes"]}
    provider, source = (
        yaml.safe_load(path.read_text())
        for path in sorted(mounts["/etc/grafana/provisioning"].glob("*/*.yaml"))
    )
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert provider["providers"][0]["options"]["path"] == str(home.parent)
    assert (mounts[str(home.parent)] / home.name).is_file()
    port = services["prometheus"]["ports"][0]["target"]
    assert source["datasources"][0]["url"] == f"http://prometheus:{port}"
