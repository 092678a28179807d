from contextlib import ExitStack

import pytest

from linkpilot.api.errors import InvalidError
from linkpilot.service import Engine
from linkpilot.service.settings import Settings, load_settings
from linkpilot.service.state.opening import open_keeper
from linkpilot.service.streams import Streams


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("valkey://:hunter2@{}", "holds a password"),
        ("valkey://user:hunter2@{}/0", "holds a password"),
        ("valkey://{}?password=hunter2", "takes options"),
        ("valkeys://{}?ssl_cert_reqs=none", "takes options"),
        ("valkey://{}/hunter2", "must be a file"),
        ("postgres://user:hunter2@{}", "must be a file"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url, reason, server):
    settings = Settings(state=url.format(server.address))
    with pytest.raises(InvalidError, match=reason) as refusal:
        open_keeper(settings, Engine(), Streams(1), ExitStack())
    assert "hunter2" not in str(refusal.value)


def test_a_password_does_not_leave_the_machine_in_the_clear(monkeypatch):
    opened = []
    monkeypatch.setattr(
        "linkpilot.service.state.valkey_store.ValkeyStore", lambda *a: opened.append(a)
    )
    monkeypatch.setenv("LINKPILOT_STATE_PASSWORD", "hunter2")
    with pytest.raises(InvalidError, match="without TLS"):
        open_keeper(Settings(state="valkey://valkey.invalid"), Engine(), Streams(1), ExitStack())
    assert opened == []


def test_the_state_file_and_sockets_lie_beside_the_settings_file(tmp_path):
    file = tmp_path / "linkpilot.toml"
    file.write_text('state = "s.db"\nlisten = ["unix:a", "unix:/b", "[::1]:1"]\nhealth = "unix:h"')
    settings = load_settings(file, {})
    assert settings.state == f"{tmp_path}/s.db"
    assert settings.listen == (f"unix:{tmp_path}/a", "unix:/b", "[::1]:1")
    assert settings.health == f"unix:{tmp_path}/h"
