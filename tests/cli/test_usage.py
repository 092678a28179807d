"""Help, the version, and what a refused setting says."""

import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from linkpilot.api import InvalidError
from linkpilot.cli.main import build_app

LEVELS = "debug, error, info, warning"
# A server that wrongly starts stays on free ports, stores nothing and stops by itself.
SERVE = "serve --listen 127.0.0.1:0 --state off --no-warm --stop-with-stdin"


def run(arguments, **options):
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False, **options)


def command_lines(command, *words):
    yield words
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, *words, name)


def test_every_command_takes_h_for_help():
    lines = list(command_lines(typer.main.get_command(build_app())))
    assert ("links", "explain") in lines
    for words in lines:
        short = run([*words, "-h"])
        assert (short.exit_code, short.output) == (0, run([*words, "--help"]).output)


def test_version_is_the_installed_one():
    result = run("--version")
    assert (result.exit_code, result.output) == (0, f"linkpilot {version('linkpilot')}\n")


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_slow(flag):
    command = [sys.executable, "-X", "importtime", "-m", "linkpilot.cli", flag]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"typer", "grpc", "numba", "numpy", "pandas"} == {"typer"}


@pytest.mark.parametrize(
    ("arguments", "valid"),
    [
        (f"{SERVE} --log-level loud", LEVELS),
        (f"{SERVE} --log-level warn", LEVELS),
        (f"{SERVE} --metrics none", "HOST:PORT or off"),
        (f"{SERVE} --health 50052", "HOST:PORT or off"),
        ("sim --channel raleigh", "rayleigh, rayleigh-fast, rician"),
        ("sim --policy traker", "param-ucb-m, ra-klinf-lcb, tracker"),
        ("solve --snr-db 9 --objective means", "goodput, lower-tail, mean, mean-cvar"),
        ("solve --snr-db 9 --preset 5g", "`linkpilot presets`"),
    ],
)
def test_a_refused_option_lists_its_valid_values(arguments, valid):
    with pytest.raises(InvalidError, match=valid):
        run(arguments)


def test_a_refused_variable_lists_its_valid_values():
    with pytest.raises(InvalidError, match=LEVELS):
        run(SERVE, env={"LINKPILOT_LOG_LEVEL": "DEBUG"})


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("log_level = 10", LEVELS),
        ("zzz = 1", "listen, log_level, max_cells"),
        ("[profiles.p]\nzzz = 1", "policy, preset, rates"),
        ("[profiles.p]\nlabels = ['a']\nloss = 'report'", "delivery-time, reported, shortfall"),
        (
            "[profiles.p]\nrates = [1]\npolicy = 'ra-klinf-lcb'\nobjective = 'mean'",
            "use param-ucb-m or tracker",
        ),
    ],
)
def test_a_refusal_in_the_file_lists_its_valid_values(tmp_path, text, valid):
    (tmp_path / "pilot.toml").write_text(text)
    with pytest.raises(InvalidError, match=valid):
        run(f"{SERVE} --config {tmp_path / 'pilot.toml'}")
