"""The file under SQLite: whether it is linkpilot's, and whether its name still leads to it.

SQLite goes on writing to a file that was deleted, and reports success.
"""

import os
import struct
from pathlib import Path

from linkpilot.service.state.records import UnreadableError, check_version
from linkpilot.service.state.store import StoreError

APPLICATION_ID = int.from_bytes(b"LPLT")
_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16s44xi4xi")  # the magic, user_version and application_id


class StateFile:
    """Close it after SQLite: closing any handle of a file drops the process's locks on it."""

    def __init__(self, path: Path, name: str, read_only: bool) -> None:
        self._path, self._name = path, name
        self._handle = os.open(path, os.O_RDONLY if read_only else os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._identity = os.fstat(self._handle)
            self.note_as_ours()
            self._check_header(read_only)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._handle)

    def note_as_ours(self) -> None:
        """Call this after writing."""
        self._contents = self._size_and_header()

    def is_gone(self) -> bool:
        """Whether its name now leads to nothing, or to an empty file."""
        found = self._found()
        return found is None or found.st_size == 0

    def check(self) -> None:
        found = self._found()
        if found is None or found.st_size == 0:
            raise StoreError(f"{self._name} was deleted")
        if not os.path.samestat(found, self._identity) or self._size_and_header() != self._contents:
            raise StoreError(
                f"{self._name} was replaced by another file; move that away, and the server will "
                "store its state again"
            )

    def _found(self) -> os.stat_result | None:
        try:
            return self._path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StoreError(f"{self._name}: {error.strerror}") from None

    def _size_and_header(self) -> tuple[int, bytes]:
        try:
            return os.fstat(self._handle).st_size, os.pread(self._handle, _HEADER.size, 0)
        except OSError as error:
            raise StoreError(f"{self._name}: {error.strerror}") from None

    def _check_header(self, read_only: bool) -> None:
        """Look before SQLite does, since it would replay a stranger's journal."""
        _, header = self._contents
        if not header and not read_only:  # new, or killed before its first commit
            return
        magic, version, application = _HEADER.unpack(header.ljust(_HEADER.size))
        if (magic, application) != (_MAGIC, APPLICATION_ID):
            raise UnreadableError(f"{self._name} is not a linkpilot state file")
        check_version(version, self._name)
