"""Leases and fencing in a real Valkey."""

import time
from contextlib import closing

import pytest
from valkey import Valkey as Connection

from linkpilot.service.state.records import UnreadableError
from linkpilot.service.state.store import DISPOSABLE_KEY, Change, Contents, StoreError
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


def test_only_cells_that_nobody_holds_and_that_limit_no_link_are_deleted_as_abandoned(store):
    epochs = store.claim(["c", "limited"], 0) | store.claim(["held"], 60)
    keys = {"c": DISPOSABLE_KEY, "held": DISPOSABLE_KEY, "limited": "k"}
    store.write_cells([Change(cell, {keys[cell]: b"x"}, False, epochs[cell], 1) for cell in keys])
    store.delete_abandoned(idle_s=60)
    assert sorted(store.cell_names()) == ["c", "held", "limited"]
    store.delete_abandoned(idle_s=0)
    assert sorted(store.cell_names()) == ["held", "limited"]
    assert store.claim(["limited"], 60)


def test_no_command_carries_much_of_a_large_cell_and_nothing_is_left_over(store, valkey):
    connection, epoch = Connection.from_url(valkey.url), store.claim(["c"], 60)["c"]
    connection.config_set("client-query-buffer-limit", "6mb")
    connection.config_set("client-output-buffer-limit", "normal 6mb 0 0")
    for sequence, is_taken in ((1, True), (3, False), (2, True)):
        blocks = {str(key): bytes([sequence, key]) * 2**17 for key in range(60)}
        assert is_taken != bool(store.write_cells([Change("c", blocks, False, epoch, sequence)]))
    assert store.read_cell("c") == blocks
    assert connection.hlen("linkpilot:cell:c") == 2 * len(blocks)
    store.replace(Contents({}, {"d": blocks}))
    assert (store.cell_names(), store.read_cell("d")) == (["d"], blocks)
    assert {connection.ttl(key) for key in connection.scan_iter()} == {-1}


def test_scripts_touch_only_the_keys_that_they_declare(store, valkey):
    connection = Connection.from_url(valkey.url)
    with connection.monitor() as monitor:
        epoch = store.claim(["c"], 0)["c"]
        assert store.write_profiles({"p": b"x"}, store.read_profiles()[0])
        assert stores(store, epoch, 1, b"x" * 20_000)
        store.renew({"c": Lease(epoch)}, 0)
        store.replace(Contents({}, {"d": {DISPOSABLE_KEY: store.read_cell("c")["k"]}}))
        store.release({"c": epoch})
        store.delete_abandoned(idle_s=0)
        connection.echo("end")
        touched = 0
        while (words := (seen := monitor.next_command())["command"].split()) != ["ECHO", "end"]:
            if words[0] == "EVALSHA":
                declared = set(words[3 : 3 + int(words[2])])
            elif seen["client_type"] == "lua":
                keys = {word for word in words if word.startswith("linkpilot:")}
                assert keys <= declared
                touched += len(keys)
    assert touched > 50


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
