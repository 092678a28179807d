"""This release reads the sample file of every format, and writes what the newest one holds."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from keeping import PROFILES, play, started
from linkpilot.api.expansion import expand
from linkpilot.service.catalog import Setup
from linkpilot.service.state.blocks import layout_of
from linkpilot.service.state.records import FORMAT_VERSION, SavedProfile, decode
from linkpilot.service.state.sqlite_store import SqliteStore


def sample(version):
    return Path(__file__).with_name("formats") / f"version-{version}.db"


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_no_layout_changes_without_a_new_format(profile):
    with closing(SqliteStore(sample(FORMAT_VERSION), read_only=True)) as store:
        saved = decode(SavedProfile, profile.name, store.read_profiles()[1][profile.name])
    assert layout_of(Setup(expand(profile))) == saved.layout, (
        "Links are laid out in another way, so users' state files would be refused. Raise "
        "FORMAT_VERSION, convert older links as they load, and run formats/make.py."
    )


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_loads_and_serves(version, file):
    shutil.copy(sample(version), file)
    with started(file) as keeper:
        engine = keeper.engine
        assert engine.step("tracker", source="radio", sequence=41).duplicate
        assert {arm for _, arm, _ in play(engine, "tracker", range(50, 60))} <= {2, 3}
        assert len(engine.list_profiles()) >= 8
        for profile in engine.list_profiles():
            summary = engine.get_link(profile.name, 0, cell="c").summary
            assert summary.acks + summary.nacks + summary.losses == summary.decisions >= 50
            play(engine, profile.name, range(60, 70))
