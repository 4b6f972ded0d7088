"""Past one process's memory: a file under a budget, and a Dask cluster."""

from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks import cache, fits, peers, processes, scripts
from benchmarks.isolation import Skip
from benchmarks.racing import Race

FILE_ROWS = {"csv": 17_000_000, "parquet": 17_800_000}  # 4 GB of either.
BLOCK_ROWS = 200_000


def require(*packages):
    if missing := [package for package in packages if not peers.version(package)]:
        raise Skip(f"{' and '.join(missing)} not installed")


def write_rows(work, picks, path):
    from pyarrow import csv, parquet

    schema = processes.arrow_table(work.X[:1], work.y[:1]).schema
    is_csv = path.suffix == ".csv"
    kind = csv.CSVWriter if is_csv else partial(parquet.ParquetWriter, use_dictionary=False, compression="none")
    with kind(path, schema) as writer:
        for block in np.array_split(picks, max(1, len(picks) // BLOCK_ROWS)):
            writer.write_table(processes.arrow_table(work.X[block].round(5), work.y[block]))


def large_file(suffix, options):
    """Rows drawn from tall with replacement, so the gap is that of tall weighted by the counts."""
    require("psutil")
    import psutil

    work = fits.load("tall")
    picks = np.random.default_rng(0).integers(len(work.y), size=FILE_ROWS[suffix])
    work = work._replace(weights=np.bincount(picks, minlength=len(work.y)).astype(np.float64))
    tuned = fits.Tuned(fits.fit_problem(f"large_{suffix}", work, [peers.NEWTON]), work, options.retune)
    path = cache.file(f"large.{suffix}", partial(write_rows, work, picks), options.retune)
    small = cache.file(f"small.{suffix}", partial(write_rows, work, picks[:50_000]), options.retune)
    resident = [0]

    def watch(pid):
        with suppress(psutil.Error):
            resident.append(psutil.Process(pid).memory_info().rss)

    def note(row):
        row["peak_bytes"] = max(resident)
        stopped = f"; the peer stops at gap {row['peer_gap']:.0e}" if "peer_gap" in row else ""
        return f"peak memory {max(resident) / 1e6:,.0f} MB with --memory 1GB --holdout 0{stopped}"

    # The peer scores no held-out rows either.
    flags = ("--target", "y", "--memory", "1GB", "--holdout", "0", *processes.objective_flags(work))
    label = "PyArrow, five epochs of SGDClassifier.partial_fit"
    return Race(
        f"{processes.megabytes(path)}, {len(picks):,} × {work.X.shape[1]}",
        processes.schuss_fit(options, path, *flags, watch=watch),
        processes.script_contenders(label, scripts.five_epochs, path, work.alpha, threads=[2]),
        3,
        partial(processes.model_gap, tuned),
        1e-6,
        note,
        rounds=1,
        warm_ours=processes.schuss_fit(options, small, *flags),
        peers_converge=False,
    )


def dask_ml(solver, work, tol, threads):
    return peers.module("dask-ml").LogisticRegression(solver=solver, tol=tol, C=1e12, max_iter=500)


def cluster(options):
    """tall with no penalty, since dask-ml's fastest solver takes none."""
    require("distributed", "dask-ml")
    import dask.array as da
    from distributed import Client, wait

    work = fits.load("tall")._replace(alpha=0.0)
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    options.cleanup.enter_context(client)
    half = len(work.y) // 2
    X, y = (da.from_array(array, chunks={0: half, 1: -1} if array.ndim > 1 else half) for array in work[:2])
    X, y = client.persist([X, y])
    wait([X, y])
    client.rebalance()

    def prepare(peer, tol, threads):
        if peer.package == "scikit-learn":
            return lambda: peers.NEWTON.make(work._replace(alpha=1e-18), tol, 1).fit(work.X, work.y)
        return lambda: peer.make(work, tol, threads).fit(X, y)

    solvers = [
        peers.Peer("dask-ml", solver, partial(dask_ml, solver), loosest, threaded=False)
        for solver, loosest in (("newton", 0.1), ("lbfgs", 100.0))
    ]
    problem = fits.fit_problem("cluster", work, solvers)._replace(prepare=prepare, forks=False)
    tuned = fits.Tuned(problem, work, options.retune)
    race = tuned.race(options, lambda: fits.estimator(work).fit(X, y), 5)
    return race._replace(shape=f"{race.shape}, two worker processes")


CASES = {f"large_{suffix}": partial(large_file, suffix) for suffix in FILE_ROWS} | {"cluster": cluster}
