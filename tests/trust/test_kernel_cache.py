"""Numba's disk cache, seen from fresh processes that run a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import schuss

SCRIPT = """
import json
from numba.core import event

with event.install_recorder("numba:compile") as recorder:
    {}
print(json.dumps([result, bool(recorder.buffer)]))
"""
# One kernel, which closes over helpers from other files and over a formula.
LEARN = """
    from schuss.model.settings import Settings
    from schuss.training.incremental.online import learn

    result = learn(None, Settings.for_task("regression"), [[0], [1], [2], [3]], [1, 3, 5, 7]).params.tolist()
"""
# The kernel that compiles soonest.
SHUFFLE = """
    import numpy as np
    from schuss.engines.sweeps import shuffled

    result = sorted(shuffled(4, np.random.default_rng(0)).tolist())
"""


class Install:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "schuss"
        shutil.copytree(Path(schuss.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        unset = ("NUMBA_CACHE_DIR", "PYTHONDONTWRITEBYTECODE", "XDG_CACHE_HOME")
        self.environment = {name: value for name, value in os.environ.items() if name not in unset}

    def start(self, body):
        command = [sys.executable, "-c", SCRIPT.format(body)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE)

    def run(self, body):
        return outcome(self.start(body))

    def cached(self, suffix):
        return list(self.package.rglob(f"*{suffix}"))


def outcome(process):
    """The script's result, and whether it compiled anything."""
    printed = process.communicate()[0]
    assert process.returncode == 0
    return tuple(json.loads(printed))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_the_second_process_compiles_nothing_until_a_formula_changes(install):
    first, compiled = install.run(LEARN)
    assert compiled
    assert install.run(LEARN) == (first, False)

    losses = install.package / "formulas" / "losses.py"
    source = losses.read_text(encoding="utf-8")
    losses.write_text(source.replace("residual = z - y\n", "residual = z - 2 * y\n", 1), encoding="utf-8")
    edited, compiled = install.run(LEARN)
    assert compiled
    assert edited != first


def test_processes_that_compile_at_once_leave_a_sound_cache_and_a_damaged_one_heals(install):
    for process in [install.start(SHUFFLE) for _ in range(3)]:
        assert outcome(process)[0] == [0, 1, 2, 3]
    assert install.run(SHUFFLE) == ([0, 1, 2, 3], False)

    (index,) = install.cached(".nbi")
    index.write_bytes(b"")  # As after a power cut: Numba does not sync its files.
    assert install.run(SHUFFLE) == ([0, 1, 2, 3], True)
    assert index.stat().st_size


def test_an_install_and_a_home_that_cannot_be_written(install):
    """Files stand where the cache folders would go, which stops even root."""
    for blocked in (install.package / "kernels" / "__pycache__", install.folder / "home"):
        blocked.touch()
    install.environment["HOME"] = str(install.folder / "home")
    assert install.run(SHUFFLE) == ([0, 1, 2, 3], True)
    assert not install.cached(".nbi")


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_does_not_stop_a_kernel(install):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert install.run(full + SHUFFLE) == ([0, 1, 2, 3], True)
