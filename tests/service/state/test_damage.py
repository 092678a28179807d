"""State that is damaged, foreign or newer is refused by name, and left as it is."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from keeping import PROFILES, play, started, wait
from linkpilot.service.state import records
from linkpilot.service.state.records import UnreadableError

BLOCK = "links/tracker/0"


@pytest.fixture
def good(file):
    with started(file) as keeper:
        wait(keeper.put_profile(PROFILES[0]))
        play(keeper.engine, "tracker", range(3), links=range(40))
        wait(keeper.stop())
    return file


def assert_refused(file, reason):
    before = {each: each.read_bytes() for each in file.parent.iterdir()}
    with pytest.raises(UnreadableError, match=reason) as refusal, started(file):
        pass
    assert str(file) in str(refusal.value)
    assert {each: each.read_bytes() for each in file.parent.iterdir()} == before


def execute(file, statement, *values):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement, values).fetchall()


def test_a_text_file(file):
    file.write_text("listen = '127.0.0.1:50051'\n")
    assert_refused(file, "not a linkpilot state file")


def test_another_programs_database_with_a_log_to_replay(file, tmp_path_factory):
    live = tmp_path_factory.mktemp("live") / file.name
    with closing(sqlite3.connect(live)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE profiles (name);")
        for each in live.parent.iterdir():
            (file.parent / each.name).write_bytes(each.read_bytes())
    assert_refused(file, "not a linkpilot state file")


def test_a_newer_format(good):
    execute(good, f"PRAGMA user_version = {records.FORMAT_VERSION + 1}")
    assert_refused(good, "a newer linkpilot wrote it")


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.9])
def test_a_file_cut_short(good, kept):
    good.write_bytes(good.read_bytes()[: int(kept * good.stat().st_size)])
    assert_refused(good, "damaged")


@pytest.mark.parametrize("key", [BLOCK, "cell"])
def test_a_missing_record(good, key):
    execute(good, "DELETE FROM cells WHERE key = ?", key)
    assert_refused(good, "missing")


def test_a_block_of_another_checkpoint(good):
    [(old,)] = execute(good, "SELECT record FROM cells WHERE key = ?", BLOCK)
    with started(good) as keeper:
        play(keeper.engine, "tracker", [4])
        wait(keeper.stop())
    execute(good, "UPDATE cells SET record = ? WHERE key = ?", old, BLOCK)
    assert_refused(good, "checksum is wrong")


def test_another_layout_of_a_policy(good):
    [(record,)] = execute(good, "SELECT record FROM profiles")
    saved = records.decode(records.SavedProfile, "tracker", record)
    saved.layout[-1] = ("policy.renamed", *saved.layout[-1][1:])
    execute(good, "UPDATE profiles SET record = ?", records.encode("tracker", saved))
    assert_refused(good, "not laid out as")


def test_a_flipped_bit_is_refused_or_changes_nothing(good):
    def loaded():
        with started(good) as keeper:
            engine = keeper.engine
            return (
                engine.list_profiles(),
                list(engine.site.cells),
                play(engine, "tracker", [4], range(40)),
            )

    original, expected, refusals = good.read_bytes(), loaded(), 0
    used = np.flatnonzero(np.frombuffer(original, np.uint8))
    # Pages' headers and the short records, which lie at their ends, as well as the links.
    edges = used[(used % 16384 < 100) | (used % 16384 > 16384 - 150)]
    random = np.random.default_rng(0)
    for place in [*random.choice(used, 50), *random.choice(edges, 250)]:
        damaged = bytearray(original)
        damaged[place] ^= 1 << random.integers(8)
        good.write_bytes(damaged)
        try:
            assert loaded() == expected, place
        except UnreadableError:
            refusals += 1
        assert good.read_bytes() == damaged
    assert refusals > 150


def spoil_link(table):
    table.ledger["link"][1] = table.ledger["link"][0]


def spoil_last_arm(table):
    table.ledger["last_arm"][1] = 28


def spoil_time(table):
    table.ledger["seen_s"][1] = np.nan


def spoil_clock(table):
    table.ledger["clock"][1] = 8


def spoil_allowed_arms(table):
    table.blocked[1] = 2**28 - 1


@pytest.mark.parametrize(
    "spoil", [spoil_link, spoil_last_arm, spoil_time, spoil_clock, spoil_allowed_arms]
)
def test_impossible_links_under_good_checksums(good, spoil):
    with started(good) as keeper:
        spoil(keeper.engine.site.cells["c"].tables["tracker"])
        wait(keeper.stop())
    assert_refused(good, "link")


def test_a_clock_out_of_range_under_a_good_checksum(good):
    [(record,)] = execute(good, "SELECT record FROM cells WHERE key = 'cell'")
    saved = records.decode(records.SavedCell, "cell", record)
    saved.times["tracker"].now_s = float("nan")
    execute(good, "UPDATE cells SET record = ? WHERE key = 'cell'", records.encode("cell", saved))
    assert_refused(good, "now_s")
