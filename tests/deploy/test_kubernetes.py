import secrets
from pathlib import Path

import pytest
import trustme

from deploy_support import DEPLOY, output_of, replaced, running
from linkpilot.api import AccessError, Client
from linkpilot.service.access import Access
from linkpilot.service.settings import load_settings
from support import free_address

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def manifests():
    return output_of("kustomize", "build", DEPLOY / "kubernetes")


def test_manifests_fit_the_api_schemas(manifests, tmp_path):
    (tmp_path / "all.yaml").write_text(manifests)
    report = output_of("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count("passed") == manifests.count("\n---\n") + 1


def mount(image, pod, files_by_source):
    """Write each ConfigMap's and Secret's files where the container would see them."""
    folders = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
    for volume in pod["volumes"]:
        source = volume.get("secret", {}).get("secretName") or volume.get("configMap", {}).get(
            "name"
        )
        for name, text in files_by_source[source].items() if source else ():
            path = Path(image.rooted(folders[volume["name"]]), name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(image.rooted(text))


def test_the_pod_serves_with_its_secrets_and_answers_its_probes(manifests, image, tmp_path):
    import yaml

    by_kind = {each["kind"]: each for each in yaml.safe_load_all(manifests)}
    pod, config_map = by_kind["StatefulSet"]["spec"]["template"]["spec"], by_kind["ConfigMap"]
    container = pod["containers"][0]
    authority, token = trustme.CA(), secrets.token_hex(16)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    files_by_source = {
        config_map["metadata"]["name"]: config_map["data"],
        "linkpilot-tokens": {"token": token, "admin-token": secrets.token_hex(16)},
        "linkpilot-tls": {
            "tls.crt": issued.cert_chain_pems[0].bytes().decode(),
            "tls.key": issued.private_key_pem.bytes().decode(),
        },
    }
    mount(image, pod, files_by_source)
    arguments = [image.rooted(each) for each in container["args"]]
    config = Path(arguments[arguments.index("--config") + 1])
    settings = load_settings(config, {})
    assert not settings.insecure
    Access(settings)  # raises unless they are fit to listen beyond loopback

    address, probed = free_address(), free_address()
    (port,) = {value["grpc"]["port"] for key, value in container.items() if key.endswith("Probe")}
    on_loopback = {"0.0.0.0:50051": address, "0.0.0.0:9464": "127.0.0.1:0"}
    config.write_text(replaced(config.read_text(), on_loopback))
    arguments[arguments.index(f"0.0.0.0:{port}")] = probed
    with (
        running(image.command(arguments), **image.confined()),
        Client(address, deadline_s=60, ca_file=tmp_path / "ca.pem", token=token) as pilot,
    ):
        assert len(pilot.step("nr-table2", [1])) == 1
        with pytest.raises(AccessError):
            pilot.list_profiles()
        output_of(*image.command(["health", "--server", probed]), **image.confined())
