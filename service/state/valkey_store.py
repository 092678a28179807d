"""The store that several servers share: Valkey, with a lease and a fencing epoch for each cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import valkey

from linkpilot.service.state import valkey_scripts as scripts
from linkpilot.service.state.records import FORMAT_VERSION, UnreadableError, check_version
from linkpilot.service.state.store import Change, Contents, Records, Revision, StoreError, Updates

LEASE_TIMEOUT_S = 1.0
_TIMEOUT_S = 10.0  # a large cell takes a while to reach Valkey's disk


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
            version: Any = self._client.hget("linkpilot:meta", "format")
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
        return _names(self._run(scripts.CELL_NAMES))

    def read_cell(self, cell: str) -> Records:
        with self._using():
            found: Any = self._client.hgetall(f"linkpilot:cell:{cell}")
        return dict(zip(_names(found), found.values(), strict=True))

    def write_cells(self, changes: Sequence[Change]) -> set[str]:
        attached: list[bytes | memoryview] = []
        listed = [(cell, _attach(updates, attached), *rest) for cell, updates, *rest in changes]
        return set(_names(self._run(scripts.WRITE_CELLS, attached, changes=listed)))

    def replace(self, contents: Contents) -> None:
        attached: list[bytes | memoryview] = []
        cells = [(cell, _attach(records, attached)) for cell, records in contents.cells.items()]
        profiles = _attach(contents.profiles, attached)
        self._run(scripts.REPLACE, attached, profiles=profiles, changes=cells)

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
        self._run(scripts.DELETE_ABANDONED, quick=True, idle_ms=round(1e3 * idle_s))

    def _run(
        self,
        script: str,
        attached: Sequence[bytes | memoryview] = (),
        quick: bool = False,
        **request: object,
    ) -> Any:
        client = self._lease_client if quick else self._client
        encoded = msgspec.json.encode({"format": FORMAT_VERSION, **request})
        with self._using():
            return client.register_script(script)(args=[encoded, *attached])

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except valkey.ValkeyError as error:
            if "WRONGTYPE" in str(error):
                raise UnreadableError(f"{self.name} holds foreign keys named linkpilot:*") from None
            raise StoreError(f"{self.name}: {error}") from None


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
