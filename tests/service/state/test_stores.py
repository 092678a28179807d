"""One contract for every store."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from linkpilot.service.state.sqlite_store import SqliteStore
from linkpilot.service.state.store import Change, Contents
from linkpilot.service.state.valkey_store import ValkeyStore


class Writer:
    """Uses a store as a server does: under a lease where there are leases, and in sequence."""

    def __init__(self, open_store):
        self._open, self.store, self._leases = open_store, open_store(), {}

    def reopen(self):
        self.store.close()
        self.store = self._open()

    def write(self, cells, whole=False):
        changes = []
        for cell, updates in cells.items():
            if cell not in self._leases:
                shared = isinstance(self.store, ValkeyStore)
                self._leases[cell] = self.store.claim([cell], 60)[cell] if shared else 0, count(1)
            epoch, sequences = self._leases[cell]
            changes.append(Change(cell, updates, whole, epoch, next(sequences)))
        assert self.store.write_cells(changes) == set()

    def put(self, updates):
        assert self.store.write_profiles(updates, self.store.read_profiles()[0])

    def contents(self):
        cells = {name: self.store.read_cell(name) for name in self.store.cell_names()}
        return Contents(self.store.read_profiles()[1], cells)


@pytest.fixture(params=["sqlite", pytest.param("valkey", marks=pytest.mark.system)])
def writer(request, file):
    if request.param == "sqlite":
        writer = Writer(lambda: SqliteStore(file))
    else:
        url = request.getfixturevalue("valkey").url
        writer = Writer(lambda: ValkeyStore(url))
    yield writer
    writer.store.close()


def test_a_new_store_is_empty(writer):
    assert writer.contents() == Contents()
    assert writer.store.read_cell("a") == {}


def test_records_outlast_the_connection(writer):
    large = bytes(range(256)) * 20_000
    writer.put({"p": b"\0\xff"})
    writer.write({"": {"k": large}, "b": {str(key): b"x" for key in range(1000)}})
    writer.reopen()
    cells = {"": {"k": large}, "b": {str(key): b"x" for key in range(1000)}}
    assert writer.contents() == Contents({"p": b"\0\xff"}, cells)


def test_names_stay_text(writer):
    names = ["", "1", "01", "1e3", "null", "a'; --", 'b"\\', "a:b*", "セル 📡", "A", "a"]
    writer.put({name: name.encode() + b"." for name in names})
    writer.write({name: {name: name.encode() + b"."} for name in names})
    assert writer.contents() == Contents(
        {name: name.encode() + b"." for name in names},
        {name: {name: name.encode() + b"."} for name in names},
    )


def test_a_change_touches_only_what_it_names(writer):
    writer.write({"a": {"kept": b"1", "changed": b"1", "deleted": b"1"}, "b": {"deleted": b"1"}})
    writer.write({"a": {"changed": b"2", "deleted": None, "never there": None}})
    assert writer.contents().cells == {"a": {"kept": b"1", "changed": b"2"}, "b": {"deleted": b"1"}}


def test_a_whole_change_leaves_nothing_else(writer):
    writer.write({"a": {"old": b"1", "both": b"1"}, "b": {"old": b"1"}, "c": {"old": b"1"}})
    writer.write({"a": {"both": b"2"}, "b": {}}, whole=True)
    assert writer.contents().cells == {"a": {"both": b"2"}, "c": {"old": b"1"}}


def test_profiles_are_written_only_by_one_who_has_seen_the_last(writer):
    stale, _ = writer.store.read_profiles()
    writer.put({"p": b"1", "q": b"1"})
    assert not writer.store.write_profiles({"p": b"2"}, stale)
    writer.put({"q": None})
    assert writer.store.read_profiles() == (stale._replace(number=stale.number + 2), {"p": b"1"})


def test_replace_leaves_nothing_of_the_old(writer):
    writer.put({"old": b"1"})
    writer.write({"old": {"k": b"1"}, "both": {"old": b"1"}})
    stale, _ = writer.store.read_profiles()
    contents = Contents({"new": b"2"}, {"both": {"new": b"2"}, "new": {"k": b"2"}})
    writer.store.replace(contents)
    assert not writer.store.write_profiles({"late": b"1"}, stale)
    assert writer.contents() == contents


@pytest.mark.parametrize(("records", "size"), [(300, 1000), (20, 20_000)])
def test_a_reader_never_sees_half_a_change(writer, records, size):
    def write_all():
        for number in range(30):
            writer.write({"a": {str(key): bytes([number]) * size for key in range(records)}})
            time.sleep(0.005)

    with ThreadPoolExecutor(1) as pool:
        writing, seen = pool.submit(write_all), set()
        while not writing.done():
            seen.add(len(set(writer.store.read_cell("a").values())))
        writing.result()
    assert max(seen) == 1
