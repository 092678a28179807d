"""The store of a lone server, and the form of a back-up: one SQLite file."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from linkpilot.api.errors import ConflictError
from linkpilot.service.state.records import FORMAT_VERSION, UnreadableError
from linkpilot.service.state.state_file import APPLICATION_ID, StateFile
from linkpilot.service.state.store import (
    BLOCK_BYTES,
    Change,
    Contents,
    Records,
    Revision,
    StoreError,
    Updates,
)

_SCHEMA = f"""
    PRAGMA application_id = {APPLICATION_ID};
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
        self._path, self._read_only = path.resolve(), read_only
        self._open()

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
            self._revision = revision._replace(number=revision.number + 1)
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
            self._revision = self._revision._replace(number=self._revision.number + 1)

    def recreate_if_lost(self) -> bool:
        with self._lock:
            if not self._file.is_gone():
                self._file.check()
                return False
            try:
                self._path.touch(0o600)
                self._close()
                self._revision = Revision(self._revision.lineage + 1, 0)
                self._open()
            except OSError as error:
                raise StoreError(f"{self.name} was deleted, and cannot be made: {error}") from None
        return True

    def close(self) -> None:
        with self._using():
            self._close()

    def _open(self) -> None:
        file = StateFile(self._path, self.name, self._read_only)
        with ExitStack() as undo, self._translating():
            undo.callback(file.close)
            self._database = sqlite3.connect(
                f"{self._path.as_uri()}?mode={'ro' if self._read_only else 'rw'}",
                uri=True,
                timeout=0.2,
                isolation_level=None,
                check_same_thread=False,
            )
            undo.callback(self._database.close)
            self._database.executescript(_SETTINGS)
            if not self._read_only:
                self._claim()
            self._check_structure()
            file.note_as_ours()
            self._file, self._close = file, undo.pop_all().close

    def _claim(self) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        self._database.executescript(f"BEGIN EXCLUSIVE; {'' if version else _SCHEMA} COMMIT;")

    def _check_structure(self) -> None:
        """Checksums cover what records hold, but not a record that has dropped out of its tree."""
        (verdict,) = self._database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise UnreadableError(f"{self.name} is damaged: {verdict.splitlines()[-1]}")

    def _update_profiles(self, updates: Updates) -> None:
        """An older file's profiles are rewritten before any of its cells."""
        self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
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
        self._file.check()
        try:
            with self._database:
                self._database.execute("BEGIN")
                yield
        finally:
            self._file.note_as_ours()
        self._file.check()

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._lock, self._translating():
            yield

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Text that is not UTF-8 has no code, and a broken schema the general one.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ConflictError(f"{self.name} is in use by a running server") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise UnreadableError(f"{self.name} is damaged: {error}") from None
            raise StoreError(f"{self.name}: {error}") from None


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
