"""A cache that keeps values in memory while a budget lasts, and on disk after that."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from typing import IO, Any, Protocol

from schuss.errors import SchussError

_ALIGNMENT = 64


class CacheError(SchussError, OSError):
    """A disk that cannot take the cache."""


class Slot(Protocol):
    def get(self) -> Any:
        """The value. Its arrays may be mapped from disk, and count as resident memory until it is dropped."""


class _Resident:
    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value


class _File:
    """A file without a name, so that the system frees it however the process ends."""

    def __init__(self, folder: str) -> None:
        self.handle: IO[bytes] = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self.handle.close)

    def append(self, pieces: list[memoryview]) -> tuple[int, list[tuple[int, int]]]:
        """Give the offset of the record, and each piece's bounds within it."""
        end = self.handle.seek(0, os.SEEK_END)
        offset, start, bounds = end + -end % mmap.ALLOCATIONGRANULARITY, 0, []
        for piece in pieces:
            start += -start % _ALIGNMENT
            bounds.append((start, start + len(piece)))
            self.handle.seek(offset + start)
            start += len(piece)
            while piece:
                piece = piece[self.handle.write(piece) :]
        return offset, bounds


class _Spilled:
    def __init__(self, file: _File, pieces: list[memoryview]) -> None:
        self.file = file
        self.offset, self.bounds = file.append(pieces)

    def get(self) -> Any:
        length, descriptor = self.bounds[-1][1], self.file.handle.fileno()
        view = memoryview(mmap.mmap(descriptor, length, access=mmap.ACCESS_READ, offset=self.offset))
        *buffers, header = (view[start:stop] for start, stop in self.bounds)
        return pickle.loads(header, buffers=buffers)


class Cache:
    """One memory budget and one folder, for all the shelves of a fit. Closing it frees the disk."""

    def __init__(self, budget: int, folder: str) -> None:
        self.budget, self.folder = budget, folder
        self._resident = 0
        self._lock = threading.RLock()  # A finaliser may run while its own thread holds this.
        self._files: weakref.WeakSet[_File] = weakref.WeakSet()

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def _release(self, size: int) -> None:
        with self._lock:
            self._resident -= size

    def keep(self, value: Any, size: int, share: float) -> Slot | None:
        """Hold `value` in memory, unless that would take the cache past `share` of its budget."""
        with self._lock:
            if self._resident + size > share * self.budget:
                return None
            self._resident += size
        slot = _Resident(value)
        weakref.finalize(slot, self._release, size)
        return slot

    def new_file(self) -> _File:
        file = _File(self.folder)
        with self._lock:
            self._files.add(file)
        return file


class Shelf:
    """Values with one lifetime: their disk space comes back when the shelf and its last slot are dropped."""

    def __init__(self, cache: Cache, share: float) -> None:
        self.cache, self.share = cache, share
        self._idle: list[_File] = []  # Writes to one file take turns, so each writer takes its own.

    def put(self, value: Any) -> Slot:
        """Store anything that pickles. NumPy and Arrow arrays go to and from the disk without a copy."""
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        pieces = [*(buffer.raw() for buffer in buffers), memoryview(header)]
        return self.cache.keep(value, sum(map(len, pieces)), self.share) or self._spill(pieces)

    def _spill(self, pieces: list[memoryview]) -> Slot:
        try:
            file = self._take_file()
            slot = _Spilled(file, pieces)
        except OSError as error:
            raise CacheError(
                f"The data does not fit in memory, and its cache cannot be written in {self.cache.folder}: "
                f"{error.strerror}. Free some space, name another folder with --cache-dir, or raise --memory."
            ) from error
        self._idle.append(file)
        return slot

    def _take_file(self) -> _File:
        try:
            return self._idle.pop()
        except IndexError:
            return self.cache.new_file()
