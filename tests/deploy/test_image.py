import subprocess
from pathlib import Path

import pytest

from deploy_support import compose_services, output_of, running
from linkpilot.api import Client
from support import free_address

pytestmark = pytest.mark.system


def compiled_kernels(folder):
    return {path.relative_to(folder) for path in Path(folder).rglob("*.nbc")}


def test_it_refuses_to_serve_unguarded_by_default(image):
    done = subprocess.run(
        image.command(), capture_output=True, text=True, timeout=30, **image.confined()
    )
    assert done.returncode == 1
    assert "refusing to listen on 0.0.0.0:50051" in done.stderr


def test_it_serves_as_compose_starts_it_with_no_compiling_and_no_right_to_write(image):
    address = free_address()
    on_loopback = {"0.0.0.0:50051": address, "0.0.0.0:9464": "127.0.0.1:0"}
    arguments = [on_loopback.get(each, each) for each in image.default_arguments()]
    environment = compose_services()["server"]["environment"]
    confined = image.confined(environment | {"LINKPILOT_HEALTH": free_address()})
    assert confined["user"] != 0
    writable = output_of("find", image.root, "-writable", "-prune", **confined).split()
    assert set(writable) == {image.rooted("/tmp"), image.rooted("/var/lib/linkpilot")}

    with running(image.command(arguments), **confined) as server:
        with Client(address, deadline_s=60) as pilot:
            assert pilot.step("nr-table2", [1]).created.all()
        check = image.settings["HEALTHCHECK"].partition("CMD")[2]
        assert output_of("sh", "-c", check, **confined) == "serving\n"
    assert server.returncode == 0
    assert Path(image.environment["LINKPILOT_STATE"]).stat().st_size > 0
    shipped = compiled_kernels(image.rooted("/opt/linkpilot/kernels"))
    assert compiled_kernels(image.environment["NUMBA_CACHE_DIR"]) == shipped != set()


def test_its_kernels_are_not_tied_to_the_cpu_that_built_them(image):
    indexes = list(Path(image.rooted("/opt/linkpilot/kernels")).rglob("*.nbi"))
    assert indexes
    for index in indexes:
        assert b"x86-64-v3" in index.read_bytes() or b"generic" in index.read_bytes()


def test_it_names_the_cure_when_tmp_is_read_only(image):
    confined = image.confined({"NUMBA_CACHE_DIR": image.rooted("/opt/linkpilot/cache")})
    done = subprocess.run(image.command(["--help"]), capture_output=True, text=True, **confined)
    assert done.returncode == 1
    assert "mount a tmpfs at /tmp" in done.stderr
