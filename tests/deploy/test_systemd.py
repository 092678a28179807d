import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from deploy_support import DEPLOY, output_of, replaced, running
from linkpilot.api import Client
from linkpilot.cli.server_process import ServerProcess
from support import free_address

pytestmark = pytest.mark.system
NOBODY = 65534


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


def another_user_can(code, path):
    command = ["/usr/bin/python3", "-I", "-c", f"import socket, sys; path = sys.argv[1]; {code}"]
    stranger = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
    done = subprocess.run([*command, path], capture_output=True, text=True, **stranger)
    assert done.returncode == 0 or "PermissionError" in done.stderr, done.stderr
    return done.returncode == 0


def test_other_users_reach_the_socket_as_its_folder_allows_and_never_the_state():
    text = (DEPLOY / "systemd" / "linkpilot.service").read_text()
    modes = {key: int(mode, 8) for key, mode in re.findall(r"^(\w+)=(0\d{3})$", text, re.MULTILINE)}
    connect = "socket.socket(socket.AF_UNIX).connect(path)"
    with tempfile.TemporaryDirectory() as root:  # pytest's own is closed to other users
        Path(root).chmod(0o755)
        runtime, state = Path(root, "Runtime"), Path(root, "State")
        for folder in (runtime, state):
            folder.mkdir()
            folder.chmod(modes[f"{folder.name}DirectoryMode"])
        socket, file = runtime / "pilot.sock", state / "linkpilot.db"
        own_umask = os.umask(modes["UMask"])
        try:
            server = ServerProcess("--listen", f"unix:{socket}", "--state", file, "--no-warm")
        finally:
            os.umask(own_umask)
        with server:
            assert another_user_can(connect, socket)
            assert not another_user_can("open(path)", file)
            runtime.chmod(0o750)
            assert not another_user_can(connect, socket)
