"""The store that several servers share: Valkey, with a lease and a fencing epoch for each cell."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import valkey

from linkpilot.service.state import valkey_scripts as scripts
from linkpilot.service.state.records import FORMAT_VERSION, UnreadableError, check_version
from linkpilot.service.state.store import (
    Change,
    Contents,
    Copied,
    Records,
    Revision,
    StoreError,
    Updates,
)

LEASE_TIMEOUT_S = 1.0
_TIMEOUT_S = 10.0  # a large cell takes a while to reach Valkey's disk
_LARGE_BYTES = 2**14  # a record of this size is staged
_RECORDS_AT_ONCE = 16  # up to 4 MB of links
_MOST_READS = 10
_DRAFT_LIFE_S = 3_600


class Lease(NamedTuple):
    epoch: int
    stored_sequence: int = 0  # the last change that the store is known to have taken


class Renewal(NamedTuple):
    revision: Revision
    lost: list[str]  # a later epoch has begun
    wanted: list[str]  # still held, but another server waits for them
    forgotten: list[str]  # still held, but Valkey has lost changes that it took


class ValkeyStore:
    """Epochs fence writes. The time on a lease only says when another server may begin one."""

    def __init__(self, url: str, password: str | None = None) -> None:
        self.name = url.partition("?")[0]
        self._client, self._lease_client = (
            valkey.Valkey.from_url(
                url,
                password=password,
                socket_timeout=timeout_s,
                socket_connect_timeout=LEASE_TIMEOUT_S,
                **({"ssl_check_hostname": True} if url.startswith("valkeys:") else {}),
            )
            for timeout_s in (_TIMEOUT_S, LEASE_TIMEOUT_S)
        )
        with self._using():
            version: Any = self._client.hget(_key("meta"), "format")
        if version is not None:
            check_version(int(version) if version.isdigit() else 0, self.name)

    def read_profiles(self) -> tuple[Revision, Records]:
        revision, flat = self._run(scripts.READ_PROFILES)
        return Revision(*revision), dict(zip(_names(flat[::2]), flat[1::2], strict=True))

    def write_profiles(self, updates: Updates, revision: Revision) -> bool:
        attached: list[bytes | memoryview] = []
        listed = _attach(updates, attached)
        return bool(self._run(scripts.WRITE_PROFILES, attached, updates=listed, revision=revision))

    def cell_names(self) -> list[str]:
        with self._using(), self._client.pipeline(transaction=False) as asking:
            names = self._known_cells()
            for name in names:
                asking.exists(_hash_of(name))
            return list(compress(names, asking.execute()))  # type: ignore[no-untyped-call]

    def read_cell(self, cell: str) -> Records:
        for _ in range(_MOST_READS):
            pairs = self._run(scripts.READ_CELL, hashes=[_hash_of(cell)])
            found = {field.decode(errors="replace"): record for field, record in pairs}
            pointers = [field for field in found if field.startswith(scripts.POINTER)]
            for some in _batches(pointers):
                with self._using():
                    large: Any = self._client.hmget(_hash_of(cell), [*map(found.pop, some)])
                found |= zip((field[1:] for field in some), large, strict=True)
            if None not in found.values():  # else its holder has stored it again meanwhile
                return found
        raise StoreError(f"{self.name}: cell {cell!r} changes faster than it can be read")

    def write_cells(self, changes: Sequence[Change]) -> set[str]:
        attached: list[bytes | memoryview] = []
        listed = []
        for cell, updates, whole, epoch, sequence in changes:
            small, pointers, staged = _split(updates)
            for number, fields in enumerate(_batches(list(staged))):
                records = [staged[field] for field in fields]
                request = {"cell": cell, "epoch": epoch, "fields": fields, "is_first": number == 0}
                self._run(scripts.STAGE, records, [_hash_of(cell)], quick=False, **request)
            all_updates = [*_attach(small, attached), *pointers.items()]
            listed.append((cell, all_updates, whole, epoch, sequence))
        hashes = [_hash_of(change.cell) for change in changes]
        return set(_names(self._run(scripts.WRITE_CELLS, attached, hashes, changes=listed)))

    def replace(self, contents: Contents) -> None:
        draft = f"linkpilot:restoring:{secrets.token_hex(8)}:"
        sizes = {cell: self._prepare(draft + cell, each) for cell, each in contents.cells.items()}
        attached: list[bytes | memoryview] = []
        profiles = _attach(contents.profiles, attached)
        while True:  # until no cell is claimed between the listing and the script
            cells = list((dict.fromkeys(self._known_cells(), 0) | sizes).items())
            hashes = [each for cell, _ in cells for each in (_hash_of(cell), draft + cell)]
            if self._run(scripts.REPLACE, attached, hashes, profiles=profiles, cells=cells):
                return

    def recreate_if_lost(self) -> bool:
        """Renewing leases finds that out."""
        return False

    def close(self) -> None:
        for client in (self._client, self._lease_client):
            client.connection_pool.disconnect()

    def claim(self, cells: Sequence[str], lease_s: float) -> dict[str, int]:
        """The new epochs of those that were free. The holders of the rest are asked for them."""
        granted = self._run(scripts.CLAIM, quick=True, cells=cells, lease_ms=round(1e3 * lease_s))
        return {cell.decode(): epoch for cell, epoch in granted}

    def renew(self, leases: Mapping[str, Lease], lease_s: float) -> Renewal:
        """A lease that ran out is still good if nobody has taken the cell."""
        revision, *names = self._run(
            scripts.RENEW,
            quick=True,
            epochs={cell: lease.epoch for cell, lease in leases.items()},
            sequences={cell: lease.stored_sequence for cell, lease in leases.items()},
            lease_ms=round(1e3 * lease_s),
        )
        return Renewal(Revision(*revision), *map(_names, names))

    def release(self, epochs: Mapping[str, int]) -> None:
        self._run(scripts.RELEASE, quick=True, epochs=epochs)

    def delete_abandoned(self, idle_s: float) -> None:
        """Delete some of the cells that no server has held for this long."""
        with self._using():
            now: Any = self._lease_client.time()
            ended_by_ms = 1e3 * (now[0] + now[1] / 1e6 - idle_s)
            found: Any = self._lease_client.zrangebyscore(
                _key("leases"), "-inf", ended_by_ms, 0, 64
            )
        if cells := _names(found):
            hashes, idle_ms = list(map(_hash_of, cells)), round(1e3 * idle_s)
            self._run(scripts.DELETE_ABANDONED, (), hashes, True, cells=cells, idle_ms=idle_ms)

    def _known_cells(self) -> list[str]:
        with self._using():
            found: Any = self._client.hkeys(_key("epochs"))
        return _names(found)

    def _prepare(self, draft: str, records: Records) -> int:
        """Write a cell's hash under a name that expires. Returns its number of fields."""
        small, pointers, staged = _split(records)
        fields: dict[str, Any] = {scripts.POINTER + key: field for key, field in pointers.items()}
        fields |= {**small, **staged}
        for some in _batches(list(fields)):
            with self._using(), self._client.pipeline() as writing:
                writing.hset(draft, mapping={field: fields[field] for field in some})
                writing.expire(draft, _DRAFT_LIFE_S)
                writing.execute()  # type: ignore[no-untyped-call]
        return len(fields)

    def _run(
        self,
        script: str,
        attached: Sequence[bytes | memoryview] = (),
        hashes: Sequence[str] = (),
        quick: bool = False,
        **request: object,
    ) -> Any:
        client = self._lease_client if quick else self._client
        encoded = msgspec.json.encode({"format": FORMAT_VERSION, **request})
        keys = [*map(_key, scripts.SHARED_KEYS), *hashes]
        with self._using():
            return client.register_script(script)(keys=keys, args=[encoded, *attached])

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except valkey.ValkeyError as error:
            if "WRONGTYPE" in str(error):
                raise UnreadableError(f"{self.name} holds foreign keys named linkpilot:*") from None
            raise StoreError(f"{self.name}: {error}") from None


def _key(name: str) -> str:
    return f"linkpilot:{name}"


def _hash_of(cell: str) -> str:
    return _key(f"cell:{cell}")


def _batches(fields: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(fields), _RECORDS_AT_ONCE):
        yield fields[start : start + _RECORDS_AT_ONCE]


def _split(updates: Updates) -> tuple[Updates, dict[str, str], Copied]:
    """The small updates; a new field for each large record, by key; and those records, by field."""
    large = {key: each for key, each in updates.items() if each and len(each) >= _LARGE_BYTES}
    pointers = {key: scripts.STAGED + secrets.token_hex(8) for key in large}
    small = {key: each for key, each in updates.items() if key not in large}
    return small, pointers, {pointers[key]: each for key, each in large.items()}


def _attach(updates: Updates, attached: list[bytes | memoryview]) -> list[tuple[str, int | None]]:
    """Append the records, and return each key with its record's place in the script's ARGV."""
    listed: list[tuple[str, int | None]] = []
    for key, record in updates.items():
        if record is not None:
            attached.append(record)
        listed.append((key, None if record is None else len(attached) + 1))
    return listed


def _names(found: Iterable[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in found]
