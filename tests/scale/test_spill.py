import errno
import gc
import io
import tempfile
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pytest

from schuss import InputError, SchussError
from schuss.tables.spill import Cache, Shelf
from schuss.training.from_files.budget import cache_folder, default_budget, parse_budget


def test_values_come_back_from_disk(tmp_path):
    shelf = Shelf(Cache(0, tmp_path), 1.0)
    table = pa.table({"a": ["x", None, "z"], "b": [1, 2, None]})
    arrays = [np.arange(n * 3, dtype=np.float32).reshape(n, 3) for n in (0, 1, 5000)]
    slots = [shelf.put((table, array)) for array in arrays]
    for slot, array in zip(slots, arrays, strict=True):
        found_table, found = slot.get()
        assert found_table.equals(table)
        assert found.flags.aligned
        np.testing.assert_array_equal(found, array, strict=True)
    assert not list(tmp_path.iterdir())


def test_memory_is_used_up_to_the_share_and_given_back(tmp_path):
    shelf, array = Shelf(Cache(20_000, tmp_path), 0.5), np.ones(1000)
    first = shelf.put(array)
    assert first.get() is array
    assert shelf.put(array).get() is not array
    del first
    gc.collect()
    assert shelf.put(array).get() is array


def test_a_full_disk_is_a_clear_error(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Full())
    with pytest.raises(SchussError, match=rf"{tmp_path}: No space left on device.*--cache-dir"):
        Shelf(Cache(0, tmp_path), 1.0).put(np.ones(10))


@pytest.mark.parametrize(
    ("text", "size"),
    [("1GB", 10**9), ("512 MiB", 2**29), ("1.5g", 15 * 10**8), ("2000000", 2 * 10**6), (3e6, 3 * 10**6)],
)
def test_budgets(text, size):
    assert parse_budget(text) == size


@pytest.mark.parametrize("text", ["4", "lots", "-1GB", "", "1,5GB", True, float("nan"), "9" * 400])
def test_bad_budgets(text):
    with pytest.raises(InputError, match="--memory must be a size"):
        parse_budget(text)


def test_the_default_budget_respects_a_container(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("20000000\n")
    paths = [tmp_path / name for name in ("none", "missing", "limit")]
    monkeypatch.setattr("schuss.training.from_files.budget._CONTAINER_LIMITS", paths)
    assert default_budget() == 10_000_000


@pytest.mark.parametrize(("kind", "moves"), [("tmpfs", True), ("ext4", False)])
def test_the_cache_avoids_a_temporary_folder_in_memory(tmp_path, monkeypatch, kind, moves):
    mounts = [
        SimpleNamespace(mountpoint=str(tmp_path), fstype=kind),
        SimpleNamespace(mountpoint="/", fstype="x"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert cache_folder(None) == ("/var/tmp" if moves else str(tmp_path))
    assert cache_folder(tmp_path) == str(tmp_path)
    with pytest.raises(InputError, match="--cache-dir"):
        cache_folder(tmp_path / "absent")
