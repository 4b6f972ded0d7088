"""Inputs that the solver was not tuned to: other sizes, containers, classes and penalties."""

from functools import partial
from importlib import import_module

import numpy as np
import scipy.sparse as sp
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV

from benchmarks import fits, peers
from benchmarks.fits import fit_case
from benchmarks.isolation import timed
from benchmarks.workloads import Workload, correlated, documents, labels, margins


def factors(rng, n, d):
    """Columns that share a few factors, each with its own scale and mean."""
    rank = min(20, max(1, d // 3))
    X = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d)) / np.sqrt(rank)
    X += rng.standard_normal((n, d))
    return (X + rng.normal(0, 0.5, d)) * rng.lognormal(0, 0.5, d)


def embeddings(rng, n, d):
    """Columns that are correlated at every scale, so that no few factors explain them."""
    X = correlated(rng, n, d, 1.5)
    return X / X.std()


def words(rng, n, d):
    return documents(rng, n, d, 40)


def binary(n, d, alpha=None, columns=factors, strength=2.0, shift=0.0):
    def make(rng):
        X = columns(rng, n, d)
        return Workload(X, labels(rng, margins(rng, X, strength) + shift), "logistic", alpha or 1 / n)

    return make


def classes(n, d, count, columns=factors):
    def make(rng):
        X = columns(rng, n, d)
        scores = np.column_stack([margins(rng, X, 2.0) for _ in range(count)])
        y = np.unique((scores + rng.gumbel(size=scores.shape)).argmax(1), return_inverse=True)[1]
        return Workload(X, y, "softmax", 1 / n)

    return make


def regression(n, d, alpha=None, l1_ratio=0.0, columns=factors, keep=1.0):
    def make(rng):
        X = columns(rng, n, d)
        y = 10 + margins(rng, X, 2.0, keep) + rng.standard_normal(n)
        return Workload(X, y, "squared", alpha or 1 / n, l1_ratio)

    return make


def stored_as(dtype, transform=fits.as_is):
    """Values that `dtype` holds exactly, so that the gap is measured on the numbers that were fitted."""
    return lambda rng, n, d: transform(factors(rng, n, d)).astype(dtype).astype(np.float64)


def typed_case(name, dtype, transform=fits.as_is):
    make = binary(300_000, 40, columns=stored_as(dtype, transform))
    return fit_case(name, make, convert=lambda X: X.astype(dtype))


def by_label(make):
    def sort(rng):
        work = make(rng)
        order = np.argsort(work.y, kind="stable")
        return work._replace(X=work.X[order], y=work.y[order])

    return sort


def weighted(rng):
    work = TABLE(rng)
    return work._replace(weights=rng.lognormal(0, 1.5, len(work.y)))


def frame(library):
    def convert(X):
        return import_module(library).DataFrame({f"x{j}": column for j, column in enumerate(X.T)})

    return convert


def growth_note(work, row):
    tenth = work._replace(X=work.X[: len(work.y) // 10], y=work.y[: len(work.y) // 10])
    small, whole = partial(fits.default_fit, tenth), partial(fits.default_fit, work)
    time = row["time_growth"] = row["seconds"] / timed(small).seconds
    memory = row["memory_growth"] = fits.peak_bytes(whole) / fits.peak_bytes(small)
    return f"against a tenth of the rows: {time:.1f} times the time, {memory:.1f} times the memory"


def grid_search(options):
    """Two worker processes, each of which must keep to its share of the cores."""
    work = fits.load("table", TABLE)
    tuned = fits.Tuned(fits.fit_problem("grid_search", work, [peers.NEWTON]), work, options.retune)
    alphas = work.alpha * np.array([1, 10, 100])

    def search(model, grid):
        return lambda: GridSearchCV(model, grid, cv=4, n_jobs=2, error_score="raise").fit(work.X, work.y)

    race = tuned.race(options, search(fits.estimator(work), {"alpha": alphas}), 3, most_threads=1)
    newton = peers.NEWTON.make(work, tuned.found["entries"][0]["tol"], 1)
    theirs = search(newton, {"C": 1 / (alphas * len(work.y))})
    peer = race.peers[0]._replace(call=theirs, threads=None, rough_seconds=None)
    options.cleanup.callback(lambda: get_reusable_executor(reuse=True).terminate(kill_workers=True))
    return race._replace(shape=race.shape + ", 3 values, 4 folds", peers=[peer], gap=None, warm_peers=True)


TABLE = binary(300_000, 40)
POSTS = binary(60_000, 30_000, columns=words, strength=4.0)
WORKLOADS = {
    "rows_100": binary(100, 8),
    "rows_1k": binary(1000, 20),
    "rows_10k": binary(10_000, 20),
    "rows_100k": binary(100_000, 150),
    "columns_2": binary(1_000_000, 2),
    "columns_5k": binary(10_000, 5000, 1e-1),
    "columns_10m": binary(50_000, 10_000_000, columns=words, strength=4.0),
    "more_columns": binary(500, 10_000, 1e-1),
    "classes_3": classes(100_000, 30, 3),
    "classes_26": classes(20_000, 30, 26),
    "classes_100": classes(10_000, 20, 100),
    "classes_sparse": classes(20_000, 20_000, 8, words),
    "rare_positives": binary(500_000, 30, strength=1.0, shift=-7.4),
    "nearly_separable": binary(100_000, 30, strength=200.0),
    "alpha_1e-8": binary(200_000, 60, 1e-8),
    "alpha_1e-1": binary(200_000, 60, 1e-1),
    "sparse_alpha_1e-7": binary(30_000, 30_000, 1e-7, words, 4.0),
    "sparse_alpha_1e-3": binary(100_000, 30_000, 1e-3, words, 4.0),
    "sorted_rows": by_label(TABLE),
    "sorted_sparse": by_label(POSTS),
    "weights": weighted,
    "ridge_small": regression(1000, 20),
    "ridge_wide": regression(20_000, 1000),
    "ridge_correlated": regression(20_000, 2000, columns=embeddings),
    "ridge_sparse": regression(100_000, 30_000, columns=words),
}
CASES = {name: fit_case(name, make) for name, make in WORKLOADS.items()} | {
    "rows_10m": fit_case("rows_10m", binary(10_000_000, 8), note=growth_note),
    "float32": typed_case("float32", np.float32),
    "integers": typed_case("integers", np.int64, lambda X: 5 * X),
    "booleans": typed_case("booleans", bool, lambda X: X > 1),
    "fortran": fit_case("fortran", TABLE, data="table", convert=np.asfortranarray),
    "pandas": fit_case("pandas", TABLE, data="table", convert=frame("pandas")),
    "polars": fit_case("polars", TABLE, data="table", convert=frame("polars")),
    "csc": fit_case("csc", POSTS, data="posts", convert=sp.csc_matrix),
    "one_thread": fit_case("one_thread", TABLE, data="table", n_jobs=1),
    "one_thread_sparse": fit_case("one_thread_sparse", POSTS, data="posts", n_jobs=1),
    "grid_search": grid_search,
}
