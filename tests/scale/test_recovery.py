"""What is left after a fit on files ends badly, and how much memory one takes."""

import json
import os
import signal
import subprocess
import sys

import pytest
from scale.samples import assert_same_model, frame_of, numeric

from schuss import Files, InputError, LinearClassifier

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
PREAMBLE = """
import json, os, signal, sys
from schuss.model.settings import Settings
from schuss.training.from_files.files import Files
from schuss.training.from_files.loading import load_files
settings = Settings.for_task("classification", tol=1e-11)
"""


def run(script, *arguments):
    return subprocess.run(
        [sys.executable, "-c", PREAMBLE + script, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    X, y = numeric(100_000, 8)
    path = tmp_path_factory.mktemp("data") / "rows.parquet"
    frame_of(X, y=y).to_parquet(path, use_dictionary=False, compression=None)
    return frame_of(X), y, path


def cache_files(folder):
    """Files without a name show only among the process's descriptors."""
    places = os.scandir("/proc/self/fd")
    return [place for place in places if os.path.realpath(place).startswith(str(folder))]


@linux_only
@pytest.mark.parametrize("ending", [None, RuntimeError, KeyboardInterrupt])
def test_the_cache_goes_however_the_fit_ends(data, tmp_path, ending):
    during = []

    def watch(snapshot):
        during.append(len(cache_files(tmp_path)))
        if ending and snapshot.step:
            raise ending

    files = Files(data[2], "y", memory="1MB", cache_dir=tmp_path)
    if ending:
        with pytest.raises(ending) as kept:  # noqa: F841  The traceback must not hold the cache.
            LinearClassifier().fit(files, callback=watch)
    else:
        LinearClassifier().fit(files, callback=watch)
    assert min(during) > 0
    assert not cache_files(tmp_path)
    assert not list(tmp_path.iterdir())


@linux_only
def test_a_killed_fit_resumes_and_reaches_the_same_optimum(data, tmp_path):
    X, y, path = data
    checkpoint = tmp_path / "fit.checkpoint"
    script = """
files = Files(sys.argv[1], "y", memory="1MB", cache_dir=sys.argv[2], checkpoint=sys.argv[3])
with load_files(files) as loaded:
    loaded.train(settings, callback=lambda snapshot: snapshot.step and os.kill(os.getpid(), signal.SIGKILL))
"""
    assert run(script, path, tmp_path, checkpoint).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [checkpoint]
    files = Files(path, "y", memory="1MB", checkpoint=checkpoint)
    with pytest.raises(InputError, match="belongs to a fit with other"):
        LinearClassifier(alpha=1.0).fit(files)
    resumed, whole = LinearClassifier(tol=1e-11).fit(files), LinearClassifier(tol=1e-11).fit(X, y)
    assert_same_model(resumed, whole, X)
    assert resumed.history_.objective[0] == pytest.approx(whole.history_.objective[-1], rel=0.01)
    assert not checkpoint.exists()


def test_a_checkpoint_never_replaces_another_file(data, tmp_path):
    X, y, path = data
    LinearClassifier().fit(X[::50], y[::50]).save(tmp_path / "model")
    for other in (tmp_path / "model", path):
        before = other.read_bytes()
        with pytest.raises(InputError, match="is not a checkpoint"):
            LinearClassifier().fit(Files(path, "y", checkpoint=other))
        assert other.read_bytes() == before
    with pytest.raises(InputError, match="not a folder"):
        LinearClassifier().fit(Files(path, "y", checkpoint=tmp_path / "absent" / "file"))


@linux_only
def test_peak_memory_stays_flat_when_the_data_grows_tenfold(data):
    script = """
from schuss.training.from_files.scoring import scored_batches
peaks = []
for copies in (4, 40):
    files = Files([sys.argv[1]] * copies, "y", memory="25MB")
    with load_files(files) as loaded:
        model = loaded.train(settings).model
    assert model.converged and sum(len(batch.z) for batch in scored_batches(model, files)) == copies * 100_000
    peaks += [int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps(peaks))
"""
    result = run(script, data[2])
    assert not result.returncode, result.stderr
    small, large = json.loads(result.stdout)  # 29 MB and 290 MB of rows.
    assert large < 25e6 + 500e6
    assert large - small < 60e6
