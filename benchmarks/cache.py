"""Generated data and tuning results, kept outside the repository between runs."""

import json
import os
import pickle
from pathlib import Path

from joblib import hash as digest


def folder():
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "schuss-benchmarks"
    root.mkdir(parents=True, exist_ok=True)
    return root


def file(name, write, fresh=False):
    """The path of a cached file, made by `write(path)` if it is missing; never a half-written one."""
    path = folder() / name
    if fresh or not path.exists():
        draft = path.with_name(f"draft-{os.getpid()}-{name}")
        try:
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return path


def data(name, make, fresh=False):
    def write(path):
        with path.open("wb") as stream:
            pickle.dump(make(), stream, protocol=4)

    with file(f"{name}.pickle", write, fresh).open("rb") as stream:
        return pickle.load(stream)


def result(name, key, compute, fresh=False):
    """`compute()` as JSON, computed again only when `key` changes."""
    path = file(f"{name}-{digest(key)[:12]}.json", lambda p: p.write_text(json.dumps(compute())), fresh)
    return json.loads(path.read_text())
