"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schuss.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside `path`, and move the draft into place if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device, not a file that can be replaced.")
    draft = target.with_name(f".{secrets.token_hex(6)}.{target.name[-100:]}")
    try:
        # Never more open than the file that it replaces: a kill leaves the draft behind.
        draft.touch(target.stat().st_mode & 0o777 | 0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
