"""Whole processes: start-up, and from a file to a model."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks import cache, fits, peers, real, scripts, shapes
from benchmarks.isolation import HANG_SECONDS, Failure, touch_memory
from benchmarks.racing import Contender, Race, on_threads, threads_text
from benchmarks.workloads import labels, margins


def execute(command, watch=None, **variables):
    """Run a command for its output, calling `watch(pid)` every 20 ms."""
    pause = 0.02 if watch else HANG_SECONDS - 10
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        for _ in range(round((HANG_SECONDS - 10) / pause)):
            with suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=pause)
                if process.returncode:
                    raise Failure(f"exit status {process.returncode}: {errors.strip()[-250:]}")
                return output
            if watch:
                watch(process.pid)
        process.kill()
    raise Failure("cut off")


def script(function, *arguments, **variables):
    command = [sys.executable, "-P", scripts.__file__, function.__name__, json.dumps(arguments, default=str)]
    return SimpleNamespace(**json.loads(execute(command, **variables)))


def script_contenders(label, function, *arguments, threads=(1, 2)):
    calls = {n: partial(script, function, *arguments, OMP_NUM_THREADS=str(n)) for n in threads}
    return [Contender(f"{label}, {threads_text(n)}", call) for n, call in calls.items()]


def schuss_fit(options, path, *flags, watch=None):
    """The call that runs `schuss fit` and returns the model file's path."""
    model = Path(options.cleanup.enter_context(tempfile.TemporaryDirectory())) / "model.safetensors"

    def call():
        model.unlink(missing_ok=True)
        execute([Path(sys.executable).with_name("schuss"), "fit", path, *flags, "-o", model], watch)
        return model

    return call


def objective_flags(work):
    return "--alpha", repr(work.alpha), "--penalty-scale", "none"


def model_gap(tuned, result):
    return tuned.gap(import_module("schuss").load(result) if isinstance(result, Path) else result)


def megabytes(path):
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def startup(cold, options):
    def ours():
        if not cold:
            return script(scripts.first_fit, "schuss")
        with tempfile.TemporaryDirectory() as empty:
            return script(scripts.first_fit, "schuss", NUMBA_CACHE_DIR=empty)

    def note(row):
        if cold:
            return "with compilation; the goal is under 5 s"
        extra = f"{row['seconds'] - row['peer_seconds']:+.2f} s; " if "peer" in row else ""
        return f"{extra}the goal is at most +0.5 s"

    contenders = script_contenders("scikit-learn", scripts.first_fit, "scikit-learn")
    return Race("569 × 30", ours, contenders, note=note, warm_ours=partial(script, scripts.first_fit, "schuss"))


def arrow_table(X, y):
    import pyarrow as pa

    return pa.table({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y.astype(np.int64)})


def write_csv(work, path):
    # Rounding moves the optimum by far less than the gap.
    import_module("pyarrow.csv").write_csv(arrow_table(work.X.round(5), work.y), path)


def write_libsvm(work, path):
    X = work.X.copy()
    X.data = X.data.round(7)
    with path.open("w") as stream:
        for label, first, last in zip(work.y, X.indptr, X.indptr[1:], strict=False):
            pairs = zip((X.indices[first:last] + 1).tolist(), X.data[first:last].tolist(), strict=True)
            print(f"{label:.0f}", *(f"{column}:{value}" for column, value in pairs), file=stream)


def scikit_learn_settings(name, work, options):
    """The tuned problem, and the label and settings of scikit-learn's fastest solver for it."""
    solvers = [peer for peer in peers.for_workload(work) if peer.package == "scikit-learn"]
    tuned = fits.Tuned(fits.fit_problem(name, work, solvers), work, options.retune)
    entry = tuned.found["entries"][0]
    settings = tuned.peer(entry).make(work, entry["tol"], 1).get_params()
    return tuned, f"{entry['peer']}, tol {entry['tol']:g}", settings


def file_race(path, tuned, ours, contenders, goal):
    shape = f"{megabytes(path)}, {fits.describe(tuned.work)}"
    touch = partial(touch_memory, 4 * path.stat().st_size)
    return Race(shape, ours, contenders, goal, partial(model_gap, tuned), 1e-6, before_timing=touch)


def csv_file(options):
    work = fits.load("tall")
    tuned, label, settings = scikit_learn_settings("csv_file", work, options)
    path = cache.file("tall.csv", partial(write_csv, work), options.retune)
    contenders = script_contenders(f"pandas, {label}", scripts.numeric_csv, path, "c", settings, threads=[1])
    contenders += script_contenders(
        f"pandas with PyArrow, {label}", scripts.numeric_csv, path, "pyarrow", settings, threads=[2]
    )
    ours = schuss_fit(options, path, "--target", "y", *objective_flags(work))
    return file_race(path, tuned, ours, contenders, 2)


def libsvm_file(options):
    work = fits.load("text")
    work = work._replace(X=work.X[:, : work.X.indices.max() + 1])
    tuned, label, settings = scikit_learn_settings("libsvm_file", work, options)
    path = cache.file("text.libsvm", partial(write_libsvm, work), options.retune)
    contenders = script_contenders(label, scripts.libsvm, path, settings)
    ours = schuss_fit(options, path, *objective_flags(work))
    return file_race(path, tuned, ours, contenders, 3)


def titanic_file(options):
    path = real.path("tables/titanic_train.csv")
    contenders = script_contenders("pandas, scikit-learn pipeline", scripts.titanic, path)
    return Race("891 × 12", schuss_fit(options, path, "--target", "Survived"), contenders, 1)


def raw_frame(options):
    """Numbers with gaps and text categories. Each side encodes and penalises in its own way."""
    import pandas as pd

    rng, rows = np.random.default_rng(0), 300_000
    X = shapes.factors(rng, rows, 16)
    y = labels(rng, margins(rng, X, 2.0))
    frame = pd.DataFrame(np.where(rng.random((rows, 10)) < 0.02, np.nan, X[:, :10])).add_prefix("number ")
    for j in range(10, 16):
        frame[f"kind {j}"] = "level " + pd.Series((3 * X[:, j] / X[:, j].std()).round().astype(int)).astype(str)
    contenders = on_threads("scikit-learn pipeline", lambda: scripts.pipeline().fit(frame, y))
    return Race(f"{rows:,} × 16", lambda: import_module("schuss").LinearClassifier().fit(frame, y), contenders, 3)


STARTUP = {"startup_cold": partial(startup, True), "startup_cached": partial(startup, False)}
FILES = {case.__name__: case for case in (csv_file, libsvm_file, titanic_file, raw_frame)}
