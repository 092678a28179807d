import re
import shlex
import subprocess
from pathlib import Path

import pytest

from deploy_support import DEPLOY, output_of, replaced, running
from linkpilot.api import Client
from support import free_address

pytestmark = pytest.mark.system


@pytest.fixture
def unit(image, tmp_path):
    """The unit, with the image's virtual environment as the installed program."""
    path = tmp_path / "linkpilot.service"
    path.write_text(image.rooted((DEPLOY / "systemd" / path.name).read_text()))
    return path


def test_systemd_has_no_complaint_and_rates_it_safe(unit):
    # It exits with 0 after an unknown key, so its silence is the test.
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_its_command_serves_the_example_configuration(image, unit):
    address = free_address()
    example = (DEPLOY / "systemd" / "linkpilot.toml").read_text()
    command = shlex.split(re.findall(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[0])
    config = Path(command[-1])
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(replaced(example, {"127.0.0.1:50051": address, ":9464": ":0"}))
    environment = dict(re.findall(r"^Environment=(\w+)=(.*)", unit.read_text(), re.MULTILINE))
    del environment["NUMBA_CACHE_DIR"]  # the entry point lends warm kernels

    confined = image.confined(environment | {"LINKPILOT_HEALTH": "off"})
    with running(image.command(command[1:]), **confined), Client(address, deadline_s=60) as pilot:
        assert pilot.step("downlink", [1]).created.all()
