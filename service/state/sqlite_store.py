"""The store of a lone server, and the form of a back-up: one SQLite file."""

import json
import os
import sqlite3
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from linkpilot.api.errors import ConflictError
from linkpilot.service.state.records import FORMAT_VERSION, UnreadableError, check_version
from linkpilot.service.state.store import (
    BLOCK_BYTES,
    Change,
    Contents,
    Records,
    Revision,
    StoreError,
    Updates,
)

_APPLICATION_ID = int.from_bytes(b"LPLT")
_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16s44xi4xi")  # the magic, user_version and application_id
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE profiles (name TEXT PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE cells (id INTEGER PRIMARY KEY, cell TEXT, key TEXT, record BLOB NOT NULL);
    CREATE INDEX cells_by_key ON cells (cell, key);
"""
_DELETE_CELLS = "DELETE FROM cells WHERE id <= ? AND cell IN (SELECT value FROM json_each(?))"
_DELETE_RECORDS = """
    DELETE FROM cells WHERE id IN (
        SELECT cells.id FROM json_each(?2) AS pair CROSS JOIN cells
        WHERE cell = json_extract(pair.value, '$[0]')
        AND cells.key = json_extract(pair.value, '$[1]') AND cells.id <= ?1
    )
"""
# The lock is the claim of ownership. A rollback journal, unlike a write-ahead log, leaves every
# commit in the one file, and opening a file to refuse it writes nothing.
_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 16384;
    PRAGMA synchronous = EXTRA;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA trusted_schema = OFF;
"""
# Each statement waits for the interpreter lock behind a step, so rows go in few statements.
# But a statement's rows are copied with that lock held, and it keeps its core until it ends.
_INSERTED_BYTES, _DELETED_BYTES = 2**19, 2**22
_STATEMENT_ROWS = 256
_PAUSE_S = 2e-5
_Row = tuple[str, str, bytes | memoryview | None]


class SqliteStore:
    """Creates the file if need be, and holds it against all other processes until closed."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.name = str(path)
        self._lock = threading.Lock()
        self._revision = Revision(0, 0)
        _check_header(path, read_only)
        with self._using():
            self._database = sqlite3.connect(
                f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rw'}",
                uri=True,
                timeout=0.2,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._database.executescript(_SETTINGS)
                if not read_only:
                    self._claim()
                self._check_structure()
            except BaseException:
                self._database.close()
                raise

    def read_profiles(self) -> tuple[Revision, Records]:
        with self._using():
            return self._revision, dict(
                self._database.execute("SELECT name, CAST(record AS BLOB) FROM profiles")
            )

    def write_profiles(self, updates: Updates, revision: Revision) -> bool:
        with self._using():
            if revision != self._revision:
                return False
            with self._transaction():
                self._update_profiles(updates)
            self._revision = Revision(0, revision.number + 1)
        return True

    def cell_names(self) -> list[str]:
        with self._using():
            return [name for (name,) in self._database.execute("SELECT DISTINCT cell FROM cells")]

    def read_cell(self, cell: str) -> Records:
        with self._using():
            query = "SELECT key, CAST(record AS BLOB) FROM cells WHERE cell = ?"
            return dict(self._database.execute(query, (cell,)))

    def write_cells(self, changes: Sequence[Change]) -> set[str]:
        with self._using(), self._transaction():
            self._update_cells(changes)
        return set()

    def replace(self, contents: Contents) -> None:
        with self._using():
            with self._transaction():
                self._database.execute("DELETE FROM profiles")
                self._database.execute("DELETE FROM cells")
                self._update_profiles(contents.profiles)
                self._update_cells([Change(*each) for each in contents.cells.items()])
            self._revision = Revision(0, self._revision.number + 1)

    def close(self) -> None:
        with self._using():
            self._database.close()

    def _claim(self) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        self._database.executescript(f"BEGIN EXCLUSIVE; {'' if version else _SCHEMA} COMMIT;")

    def _check_structure(self) -> None:
        """Checksums cover what records hold, but not a record that has dropped out of its tree."""
        (verdict,) = self._database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise UnreadableError(f"{self.name} is damaged: {verdict.splitlines()[-1]}")

    def _update_profiles(self, updates: Updates) -> None:
        for name, record in updates.items():
            if record is None:
                self._database.execute("DELETE FROM profiles WHERE name = ?", (name,))
            else:
                self._database.execute("REPLACE INTO profiles VALUES (?, ?)", (name, record))

    def _update_cells(self, changes: Sequence[Change]) -> None:
        """Add new rows, then delete the old. SQLite journals a page that is overwritten, but not a
        free one that is filled, so this writes half as much as an update."""
        execute = self._database.execute
        (last_old,) = execute("SELECT ifnull(max(id), 0) FROM cells").fetchone()
        rows = [(cell, *update) for cell, updates, *_ in changes for update in updates.items()]
        for batch in _batches([row for row in rows if row[2]], _INSERTED_BYTES):
            places = ", ".join(["(NULL, ?, ?, ?)"] * len(batch))
            execute(f"INSERT INTO cells VALUES {places}", [value for row in batch for value in row])
        for batch in _batches(rows, _DELETED_BYTES):
            execute(_DELETE_RECORDS, (last_old, json.dumps([row[:2] for row in batch])))
        whole = [change.cell for change in changes if change.whole]
        execute(_DELETE_CELLS, (last_old, json.dumps(whole)))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Text that is not UTF-8 has no code, and a broken schema the general one.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ConflictError(f"{self.name} is in use by a running server") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise UnreadableError(f"{self.name} is damaged: {error}") from None
            raise StoreError(f"{self.name}: {error}") from None


def _check_header(path: Path, read_only: bool) -> None:
    """Look before SQLite does, since it would replay a stranger's journal."""
    mode = "rb" if read_only else "a+b"
    with open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(0)
        header = file.read(_HEADER.size)
    if not header and not read_only:  # new, or killed before its first commit
        return
    magic, version, application = _HEADER.unpack(header.ljust(_HEADER.size))
    if (magic, application) != (_MAGIC, _APPLICATION_ID):
        raise UnreadableError(f"{path} is not a linkpilot state file")
    check_version(version, str(path))


def _batches(rows: list[_Row], most_bytes: int) -> Iterator[list[_Row]]:
    """With pauses, since a step that is queued behind this thread would wait for a kernel tick."""
    start = size = 0
    for stop, (_, _, record) in enumerate(rows, 1):
        size += len(record) if record else BLOCK_BYTES  # a deleted one may have been so large
        if size >= most_bytes or stop - start == _STATEMENT_ROWS or stop == len(rows):
            if start:
                time.sleep(_PAUSE_S)
            yield rows[start:stop]
            start, size = stop, 0
