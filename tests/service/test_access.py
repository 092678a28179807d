import asyncio
import ssl
import urllib.error
import urllib.request

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from linkpilot.api import AccessError, AsyncClient, Client, InvalidError, UnavailableError
from linkpilot.api.client.connection import Connection
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service.access import Access
from linkpilot.service.settings import Settings

TOKEN, NEXT_TOKEN, ADMIN_TOKEN = "radio-" + "a" * 16, "radio-" + "b" * 16, "admin-" + "c" * 16


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("keys"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    for name, issuer in {"server": authority, "radio": authority, "stranger": trustme.CA()}.items():
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "tokens").write_text(f"\ufeff{TOKEN}\r\n{NEXT_TOKEN}\r\n")
    return folder


def tls_flags(keys):
    return "--tls-cert-file", keys / "server.crt", "--tls-key-file", keys / "server.key"


@pytest.fixture(scope="module")
def guarded(keys):
    # 127.1 is loopback, spelt so that the server treats it as it would any outside address.
    with ServerProcess(
        *tls_flags(keys),
        *("--token-file", keys / "tokens", "--log-level", "debug"),
        *("--metrics", "127.1:0", "--health", "127.0.0.1:0"),
        environment={"LINKPILOT_ADMIN_TOKEN": ADMIN_TOKEN},
    ) as server:
        yield server
    assert not any(secret in line for line in server.log for secret in (TOKEN, ADMIN_TOKEN))


@pytest.mark.parametrize(
    ("token", "may_step", "may_administer"),
    [
        (None, False, False),
        (TOKEN[:-1], False, False),
        (TOKEN, True, False),
        (NEXT_TOKEN, True, False),
        (ADMIN_TOKEN, True, True),
    ],
)
def test_each_token_opens_what_it_should(guarded, keys, token, may_step, may_administer):
    def allowed(call, *arguments):
        try:
            call(*arguments)
        except AccessError:
            return False
        return True

    async def step_async():
        async with AsyncClient(guarded.address, ca_file=keys / "ca", token=token) as pilot:
            await pilot.step("lte", [1])

    with Client(guarded.address, ca_file=keys / "ca", token=token) as pilot:
        assert allowed(pilot.step, "lte", [1]) == may_step
        assert allowed(pilot.list_profiles) == may_administer
    assert allowed(asyncio.run, step_async()) == may_step


def test_probes_get_health_without_tls_or_a_token(guarded):
    with grpc.insecure_channel(guarded.health_address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


def test_metrics_beyond_loopback_need_tls_and_a_token(guarded, keys):
    context = ssl.create_default_context(cafile=keys / "ca")
    url = f"https://127.0.0.1:{guarded.metrics_address.split(':')[1]}/metrics"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(url, context=context)
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
    assert b"linkpilot_cells" in urllib.request.urlopen(request, context=context).read()


def test_client_certificates_must_come_from_the_ca(keys):
    def step(name):
        files = (
            {"cert_file": keys / f"{name}.crt", "key_file": keys / f"{name}.key"} if name else {}
        )
        deadline_s = 30 if name == "radio" else 0.5
        with Client(server.address, ca_file=keys / "ca", deadline_s=deadline_s, **files) as pilot:
            return pilot.step("lte", [1])

    with ServerProcess(*tls_flags(keys), "--client-ca-file", keys / "ca") as server:
        for name in (None, "stranger"):
            with pytest.raises(UnavailableError):
                step(name)
        assert step("radio").created.all()


@pytest.mark.parametrize("exposed", [{"listen": ("0.0.0.0:1",)}, {"metrics": "[::]:1"}])
def test_beyond_loopback_needs_both_encryption_and_authentication(keys, exposed):
    tls = {"tls_cert_file": keys / "server.crt", "tls_key_file": keys / "server.key"}
    token = {"token_file": keys / "tokens"}
    for given, missing in [
        (token, "without encryption"),
        (tls, "without authentication"),
        ({**tls, "admin_token_file": keys / "tokens"}, "without authentication"),
    ]:
        with pytest.raises(InvalidError, match=missing):
            Access(Settings(**exposed, **given))
    assert Access(Settings(**exposed, **tls, **token)).has_tokens
    assert not Access(Settings(**exposed, insecure=True)).has_tokens


def test_bad_secrets_are_named_and_not_shown(keys, monkeypatch):
    with pytest.raises(InvalidError, match="not a PEM certificate and its unlocked key"):
        Access(Settings(tls_cert_file=keys / "server.crt", tls_key_file=keys / "radio.key"))
    for secret in ("", "hunter2"):
        monkeypatch.setenv("LINKPILOT_TOKEN", secret)
        with pytest.raises(InvalidError, match=r"^LINKPILOT_TOKEN must hold tokens of at least 16"):
            Access(Settings())


def test_a_token_does_not_leave_the_machine_in_the_clear():
    with pytest.raises(InvalidError, match="without TLS"):
        Connection("pilot.invalid:1", token=TOKEN)
    assert TOKEN not in repr(Connection("pilot.invalid:1", token=TOKEN, tls=True))
