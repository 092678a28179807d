"""This release reads the sample file of every format, and writes what the newest one holds."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from valkey import Valkey as Connection

from keeping import PROFILES, play, started, wait
from linkpilot.api import Client
from linkpilot.api.expansion import expand
from linkpilot.cli.backups import restore
from linkpilot.cli.connection import Target
from linkpilot.cli.server_process import ServerProcess
from linkpilot.service.catalog import Setup
from linkpilot.service.state.blocks import layout_of, link_dtype
from linkpilot.service.state.records import FORMAT_VERSION, SavedProfile, decode, version_of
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


def described(pilot):
    """What any release can tell of the sample's links."""
    links = pilot.list_links(cell="c").links
    arms = [pilot.get_link(each.profile, each.link, cell="c").arms for each in links]
    counts = [(each.profile, each.link, each.acks, each.nacks, each.losses) for each in links]
    return counts, [[(arm.allowed, arm.count) for arm in each] for each in arms]


@pytest.fixture
def oldest(file):
    shutil.copy(sample(1), file)
    with started(file) as keeper:
        expected = described(keeper.engine)
    assert len(expected[0]) == 3 * 8
    return expected


def test_every_field_of_format_1_that_is_still_kept_has_its_stored_value(file):
    shutil.copy(sample(1), file)
    with closing(SqliteStore(sample(1), read_only=True)) as store:
        profiles, stored = store.read_profiles()[1], store.read_cell("c")
    compared = 0
    with started(file) as keeper:
        for name, table in keeper.engine.site.cells["c"].tables.items():
            link = link_dtype(decode(SavedProfile, name, profiles[name]).layout)
            old = np.frombuffer(stored[f"links/{name}/0"], link)[0]
            for array, new in table.arrays().items():
                if array in link.names and new.dtype.names:
                    for field in set(new.dtype.names) & set(old[array].dtype.names):
                        np.testing.assert_array_equal(new[0][field], old[array][field])
                        compared += 1
    assert compared > 300


def test_an_old_file_takes_the_same_profiles_again_and_is_rewritten_whole(file, oldest):
    with started(file) as keeper:
        for profile in PROFILES:
            wait(keeper.put_profile(profile))
    with started(file) as keeper:  # killed with new profiles and old cells
        assert described(keeper.engine) == oldest
        wait(keeper.stop())
    with started(file) as keeper:
        assert described(keeper.engine) == oldest
        assert version_of("cell", keeper.store.read_cell("c")["cell"]) == FORMAT_VERSION
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


def test_an_old_back_up_is_restored(tmp_path, oldest):
    with ServerProcess("--state", tmp_path / "new.db") as server, Client(server.address) as client:
        restore(Target(server.address), sample(1), 60)
        assert described(client) == oldest
    with started(tmp_path / "new.db") as keeper:
        assert described(keeper.engine) == oldest


@pytest.mark.system
def test_an_old_valkey_has_its_cells_converted_as_they_are_asked_for(valkey, oldest):
    connection = Connection.from_url(valkey.url)
    with closing(SqliteStore(sample(1), read_only=True)) as store:
        connection.hset("linkpilot:meta", mapping={"format": 1, "lineage": 1, "revision": 1})
        connection.hset("linkpilot:profiles", mapping=store.read_profiles()[1])
        for cell in store.cell_names():
            connection.hset(f"linkpilot:cell:{cell}", mapping=store.read_cell(cell))
            connection.hset("linkpilot:epochs", cell, 1)
    with ServerProcess("--state", valkey.url) as server, Client(server.address) as client:
        assert client.step("tracker", source="radio", sequence=41).duplicate
    assert int(connection.hget("linkpilot:meta", "format")) == FORMAT_VERSION
    for _ in range(2):
        with ServerProcess("--state", valkey.url) as server, Client(server.address) as client:
            assert described(client) == oldest
