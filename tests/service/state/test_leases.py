"""Leases and fencing in a real Valkey."""

import time
from contextlib import closing

import pytest
from valkey import Valkey as Connection

from linkpilot.service.state.records import UnreadableError
from linkpilot.service.state.store import Change, Contents, StoreError
from linkpilot.service.state.valkey_store import Lease, ValkeyStore

pytestmark = pytest.mark.system


@pytest.fixture
def store(valkey):
    with closing(ValkeyStore(valkey.url)) as opened:
        yield opened


def stores(store, epoch, sequence, value=b"x", whole=False):
    return not store.write_cells([Change("c", {"k": value}, whole, epoch, sequence)])


def test_a_held_cell_is_not_granted_and_its_holder_hears_that_it_is_wanted(store):
    epoch = store.claim(["c"], 60)["c"]
    assert store.renew({"c": Lease(epoch)}, 60).wanted == []
    assert store.claim(["c", "free"], 60).keys() == {"free"}
    assert store.renew({"c": Lease(epoch)}, 60).wanted == ["c"]
    store.release({"c": epoch})
    assert not stores(store, epoch, 1)
    later = store.claim(["c"], 60)["c"]
    assert later > epoch
    assert store.renew({"c": Lease(later)}, 60).wanted == []


def test_a_superseded_holder_can_store_and_release_nothing(store):
    old = store.claim(["c"], 0)["c"]
    new = store.claim(["c"], 60)["c"]
    assert stores(store, new, 1, b"new")
    assert not stores(store, old, 2, b"old")
    assert not stores(store, old, 9, b"old", whole=True)
    assert store.renew({"c": Lease(old)}, 60).lost == ["c"]
    store.release({"c": old})
    assert store.claim(["c"], 60) == {}
    assert store.read_cell("c") == {"k": b"new"}


def test_a_lease_that_ran_out_is_good_until_another_takes_the_cell(store):
    epoch = store.claim(["c"], 0)["c"]
    assert stores(store, epoch, 1)
    assert store.renew({"c": Lease(epoch, 1)}, 60)[1:] == ([], [], [])
    assert store.claim(["c"], 60) == {}


def test_a_change_after_a_lost_one_or_one_that_comes_late_is_refused(store):
    epoch = store.claim(["c"], 60)["c"]
    assert not stores(store, epoch, 2)
    assert stores(store, epoch, 3, b"whole", whole=True)
    assert not stores(store, epoch, 1, b"late", whole=True)
    assert store.read_cell("c") == {"k": b"whole"}


def test_an_emptied_valkey_takes_the_cell_back_only_whole(store, valkey):
    epoch = store.claim(["c"], 60)["c"]
    assert stores(store, epoch, 1)
    revision, _ = store.read_profiles()
    time.sleep(0.01)
    Connection.from_url(valkey.url).flushall()
    renewal = store.renew({"c": Lease(epoch, 1)}, 60)
    assert renewal.forgotten == ["c"]
    assert renewal.revision.lineage != revision.lineage
    assert not stores(store, epoch, 2)
    assert stores(store, epoch, 3, whole=True)


def test_a_restore_ends_every_lease(store):
    epoch = store.claim(["c"], 60)["c"]
    store.replace(Contents())
    assert store.renew({"c": Lease(epoch)}, 60).lost == ["c"]


def test_only_cells_that_nobody_holds_are_deleted_as_abandoned(store):
    epochs = store.claim(["c"], 0) | store.claim(["held"], 60)
    store.write_cells(
        [Change(cell, {"k": b"x"}, False, epoch, 1) for cell, epoch in epochs.items()]
    )
    store.delete_abandoned(idle_s=60)
    assert sorted(store.cell_names()) == ["c", "held"]
    store.delete_abandoned(idle_s=0)
    assert store.cell_names() == ["held"]


def test_a_full_valkey_stores_no_part_of_a_change(store, valkey):
    epoch = store.claim(["c"], 60)["c"]
    assert stores(store, epoch, 1, b"kept")
    Connection.from_url(valkey.url).config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        stores(store, epoch, 2, whole=True)
    assert store.read_cell("c") == {"k": b"kept"}


def test_a_newer_format_is_refused(valkey):
    Connection.from_url(valkey.url).hset("linkpilot:meta", "format", 99)
    with pytest.raises(UnreadableError, match=f"{valkey.address}.*newer"):
        ValkeyStore(valkey.url)
