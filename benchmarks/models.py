"""Other losses and penalties, and the search for alpha."""

from functools import partial

import numpy as np
from joblib import parallel_config
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from benchmarks import fits, peers, shapes, tuning
from benchmarks.fits import fit_case
from benchmarks.workloads import Workload, correlated, margins, null_objective, objective

ALPHAS = np.geomspace(1e-1, 1e-6, 20)
FOLDS = 5


def hinge(make):
    return lambda rng: make(rng)._replace(loss="hinge")


def unit_rows(rng, n, d):
    X = correlated(rng, n, d, 1.0)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def counts(rng):
    X = shapes.factors(rng, 500_000, 50)
    return Workload(X, rng.poisson(np.exp(margins(rng, X, 0.7) - 1)).astype(np.float64), "poisson", 2e-6)


def scikit_learn_search(solver, work, tol, threads):
    return LogisticRegressionCV(
        Cs=1 / (ALPHAS * len(work.y)),
        l1_ratios=(0.0,),
        cv=FOLDS,
        scoring="neg_log_loss",
        solver=solver,
        tol=tol,
        max_iter=peers.NO_LIMIT,
        n_jobs=threads,
        use_legacy_attributes=False,
    )


def glum_search(work, tol, threads):
    return peers.module("glum").GeneralizedLinearRegressorCV(
        family="binomial", alphas=ALPHAS, cv=FOLDS, gradient_tol=tol, n_jobs=threads
    )


def search(options):
    """The gap is that of the final model, at the alpha that the contender chose."""
    work = fits.load("search", shapes.binary(50_000, 100), options.retune)

    def prepare(peer, tol, threads):
        def call():
            # Whole folds on threads gain more than BLAS threads do.
            with parallel_config("threading"), threadpool_limits(1):
                return peer.make(work, tol, threads).fit(work.X, work.y)

        return call

    def gap(model):
        alpha = model.alpha_ if hasattr(model, "alpha_") else 1 / (model.C_ * len(work.y))
        chosen = work._replace(alpha=float(alpha))
        tight = peers.NEWTON.make(chosen, peers.NEWTON.tight, 1).fit(work.X, work.y)
        reached, optimum = (objective(chosen, m.coef_, m.intercept_) for m in (model, tight))
        return (reached - optimum) / (null_objective(work) - optimum)

    solvers = [
        peers.Peer("scikit-learn", f"LogisticRegressionCV {solver}", partial(scikit_learn_search, solver))
        for solver in ("newton-cholesky", "lbfgs", "newton-cg")
    ] + [peers.Peer("glum", "CV", glum_search, 0.1)]
    problem = tuning.Problem("search", solvers, prepare, gap, 1.0, 1e-6)

    def ours():
        return fits.estimator(work, alpha="cv", alphas=list(ALPHAS), cv=FOLDS).fit(work.X, work.y)

    race = fits.Tuned(problem, work, options.retune).race(options, ours, 5)
    return race._replace(shape=f"{race.shape}, {len(ALPHAS)} values, {FOLDS} folds")


WORKLOADS = {
    "lasso": shapes.regression(50_000, 1000, 1e-2, 1.0, keep=0.05),
    "lasso_more_columns": shapes.regression(2000, 10_000, 8e-2, 1.0, keep=0.003),
    "hinge_dense": hinge(shapes.binary(200_000, 100, 1e-5, unit_rows, 3.0)),
    "hinge_sparse": hinge(shapes.binary(200_000, 50_000, 1e-5, shapes.words, 6.0)),
    "poisson": counts,
}
CASES = {"sparse_l1": fits.CORE["sparse_l1"]}
CASES |= {name: fit_case(name, make) for name, make in WORKLOADS.items()} | {"search": search}
