"""Carries state between a running server and a back-up file, which is itself a state file."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import grpc

from linkpilot.api.client.connection import Connection
from linkpilot.api.errors import ConflictError, InvalidError, UnavailableError
from linkpilot.api.status import error_of
from linkpilot.cli.connection import Target
from linkpilot.service.state.sqlite_store import SqliteStore
from linkpilot.service.state.store import Change
from linkpilot.v1 import backup_pb2 as pb
from linkpilot.v1.backup_pb2_grpc import BackupServiceStub


class Moved(NamedTuple):
    profiles: int
    cells: int


def back_up(target: Target, file: Path, deadline_s: float) -> Moved:
    """The file appears only once it is whole."""
    if file.exists():
        raise ConflictError(f"{file} exists; a back-up overwrites nothing")
    if not file.parent.is_dir():
        raise InvalidError(f"there is no folder {file.parent}")
    with TemporaryDirectory(dir=file.parent, prefix=".backup-") as folder:
        draft = Path(folder, file.name)
        with closing(SqliteStore(draft)) as store, _calling(target, deadline_s) as (stub, options):
            records = (reply.record for reply in stub.Backup(pb.BackupRequest(), **options))
            for cell, group in groupby(records, _cell_of):
                _store(store, cell, {record.key: record.value for record in group})
            moved = Moved(len(store.read_profiles()[1]), len(store.cell_names()))
        draft.rename(file)
    folder_handle = os.open(file.parent, os.O_RDONLY)
    os.fsync(folder_handle)  # or a power cut could undo the rename
    os.close(folder_handle)
    return moved


def restore(target: Target, file: Path, deadline_s: float) -> Moved:
    with closing(SqliteStore(file, read_only=True)) as store:
        records = [
            pb.Record(key=key, value=value) for key, value in store.read_profiles()[1].items()
        ]
        for cell in store.cell_names():
            records += [
                pb.Record(cell=cell, key=key, value=value)
                for key, value in store.read_cell(cell).items()
            ]
    with _calling(target, deadline_s) as (stub, options):
        reply = stub.Restore(_requests(records), **options)
    return Moved(reply.profiles, reply.cells)


def _requests(records: list[pb.Record]) -> Iterator[pb.RestoreRequest]:
    for record in records:
        yield pb.RestoreRequest(record=record)
    yield pb.RestoreRequest(record_count=len(records))


def _cell_of(record: pb.Record) -> str | None:
    return record.cell if record.HasField("cell") else None


def _store(store: SqliteStore, cell: str | None, records: dict[str, bytes]) -> None:
    if cell is None:
        store.write_profiles(records, store.read_profiles()[0])
    else:
        store.write_cells([Change(cell, records)])


@contextmanager
def _calling(target: Target, deadline_s: float) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A stub, and the options for a call on it."""
    connection = Connection(target.address, **target.options())
    with connection.open_channel() as channel:
        try:
            stub = BackupServiceStub(channel)  # type: ignore[no-untyped-call]
            yield stub, {"timeout": deadline_s, "metadata": connection.metadata(None)}
        except grpc.RpcError as failure:
            error = error_of(failure.code(), failure.details())
            if isinstance(error, UnavailableError):
                raise UnavailableError(f"no service at {target.address}: {error}") from None
            raise error from None
