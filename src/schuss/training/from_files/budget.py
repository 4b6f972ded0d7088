"""How much memory a fit on files may use, and where the rest of the data goes."""

import os
import re
import tempfile
from contextlib import suppress
from numbers import Real
from pathlib import Path

from schuss.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SMALLEST, _LARGEST = 10**6, 10**18
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def parse_budget(memory: object) -> int:
    """Bytes, from a number or from text such as "1GB" or "512 MiB"."""
    size = float(memory) if isinstance(memory, Real) else 0.0
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory)):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if not _SMALLEST <= size <= _LARGEST:
        raise InputError(f"--memory must be a size of 1MB or more, such as 500MB or 4GB, not {memory!r}.")
    return int(size)


def default_budget() -> int:
    """Half of the memory that is free, or of a container's limit."""
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(Path(path).read_text()))
    return max(min(limits) // 2, _SMALLEST)


def cache_folder(given: str | os.PathLike[str] | None) -> str:
    """The temporary folder will not do where it is itself held in memory."""
    if given is not None:
        folder = os.path.expanduser(given)  # noqa: PTH111
        if not Path(folder).is_dir():
            raise InputError(f"--cache-dir must be a folder that exists, not {folder}.")
        return folder
    usual = tempfile.gettempdir()
    return "/var/tmp" if _is_in_memory(usual) and os.access("/var/tmp", os.W_OK) else usual


def _is_in_memory(folder: str) -> bool:
    import psutil

    path = Path(folder).resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), "") in ("tmpfs", "ramfs")
