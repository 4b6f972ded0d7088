"""Every peer's solvers, each set to minimise schuss's objective."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module, metadata
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

MODULES = {
    "scikit-learn": "sklearn.linear_model",
    "cyanure": "cyanure.estimators",
    "dask-ml": "dask_ml.linear_model",
    "glum": "glum",
    "skglm": "skglm",
    "snapml": "snapml",
    "torch": "torch",
}
NO_LIMIT = 100_000


class Peer(NamedTuple):
    package: str
    solver: str
    make: Callable  # (work, tol, threads) -> unfitted estimator
    loosest: float = 1e-2  # Where its ladder starts; 0 for a closed form.
    tight: float = 1e-9
    threaded: bool = True

    @property
    def name(self):
        return f"{self.package} {self.solver}"


@cache
def version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def module(package):
    return import_module(MODULES[package])


def inverse_strength(work):
    """scikit-learn's C."""
    return 1 / (work.alpha * (len(work.y) if work.weights is None else work.weights.sum()))


def logistic(solver, work, tol, threads, **settings):
    return module("scikit-learn").LogisticRegression(
        C=inverse_strength(work),
        l1_ratio=work.l1_ratio,
        solver=solver,
        tol=tol,
        max_iter=NO_LIMIT,
        random_state=0,
        **settings,
    )


def ridge(solver, work, tol, threads):
    return module("scikit-learn").Ridge(1 / inverse_strength(work), solver=solver, tol=tol)


def lasso(precompute, work, tol, threads):
    return module("scikit-learn").Lasso(work.alpha, precompute=precompute, tol=tol, max_iter=NO_LIMIT)


def poisson(solver, work, tol, threads):
    return module("scikit-learn").PoissonRegressor(alpha=work.alpha, solver=solver, tol=tol, max_iter=NO_LIMIT)


def linear_svc(scaling, work, tol, threads):
    return import_module("sklearn.svm").LinearSVC(
        loss="hinge",
        C=inverse_strength(work),
        intercept_scaling=scaling,
        tol=tol,
        max_iter=NO_LIMIT,
        random_state=0,
    )


def cyanure(solver, work, tol, threads):
    settings = dict(solver=solver, tol=tol, n_threads=threads, max_iter=5000, verbose=False)  # noqa: C408
    settings |= {"penalty": "l1" if work.l1_ratio else "l2", "lambda_1": work.alpha}
    if work.loss == "squared":
        return module("cyanure").Regression(**settings)
    return module("cyanure").Classifier(loss="logistic", **settings)


def glum(solver, work, tol, threads):
    family = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[work.loss]
    return module("glum").GeneralizedLinearRegressor(
        family=family,
        alpha=work.alpha,
        l1_ratio=work.l1_ratio,
        solver=solver,
        gradient_tol=tol,
        max_iter=5000,
    )


def skglm(work, tol, threads):
    kind = module("skglm").Lasso if work.loss == "squared" else module("skglm").SparseLogisticRegression
    return kind(alpha=work.alpha, tol=tol, max_iter=200)


def snapml(work, tol, threads, **settings):
    kind = module("snapml").SupportVectorMachine if work.loss == "hinge" else module("snapml").LogisticRegression
    if work.l1_ratio:
        settings["penalty"] = "l1"
    return kind(
        regularizer=1 / inverse_strength(work),
        fit_intercept=True,
        tol=tol,
        n_jobs=threads,
        max_iter=NO_LIMIT,
        random_state=0,
        **settings,
    )


def scikit_learn(make, solver, **traits):
    return Peer("scikit-learn", solver, partial(make, solver), **traits)


NEWTON = scikit_learn(logistic, "newton-cholesky", tight=1e-11)
NEWTON_CG = scikit_learn(logistic, "newton-cg", tight=1e-10)
LBFGS = scikit_learn(logistic, "lbfgs", loosest=1e-3)
SAGA = scikit_learn(logistic, "saga", loosest=1.0, tight=1e-6, threaded=False)
# liblinear and snapml penalise the intercept; scaling its column weakens that, but slows them.
LIBLINEAR = [
    Peer("scikit-learn", name, partial(logistic, "liblinear", **settings), loosest, 1e-7, False)
    for name, loosest, settings in [
        ("liblinear", 1e-2, {"intercept_scaling": 10}),
        ("liblinear dual", 10.0, {"dual": True}),
    ]
]
CYANURE = [Peer("cyanure", s, partial(cyanure, s), 0.1) for s in ("qning-miso", "catalyst-miso")]
SNAPML = Peer("snapml", "dual", snapml, 1.0, 1e-6)
SNAPML_PRIMAL = Peer("snapml", "primal", partial(snapml, dual=False), 0.1, 1e-6)
GLUM, GLUM_CD, GLUM_LBFGS = (Peer("glum", s, partial(glum, s), 0.1) for s in ("irls-ls", "irls-cd", "lbfgs"))
SKGLM = Peer("skglm", "working sets", skglm, tight=1e-10)
HINGE = [
    Peer("scikit-learn", "liblinear", partial(linear_svc, 1), 10.0, 1e-4, False),
    Peer("scikit-learn", "liblinear, intercept_scaling=3", partial(linear_svc, 3), 10.0, 1e-4, False),
    SNAPML,
]


def for_workload(work):
    """The solvers that can serve `work`, the likely winner first: it sets the time that prunes the rest."""
    sparse, (rows, columns) = sp.issparse(work.X), work.X.shape
    unknowns = columns * (int(work.y.max()) + 1 if work.loss == "softmax" else 1)
    # A Hessian is formed first where it is small, last where it is large, and never where it is huge.
    order = (lambda newton, rest: rest + newton * (unknowns <= 5000)) if unknowns > 600 else list.__add__
    if work.loss == "hinge":
        found = HINGE
    elif work.loss == "poisson":
        newton = [scikit_learn(poisson, "newton-cholesky", tight=1e-11), GLUM]
        found = order(newton, [scikit_learn(poisson, "lbfgs"), GLUM_LBFGS])
    elif work.loss == "squared" and work.l1_ratio:
        gram = Peer("scikit-learn", "Lasso, Gram", partial(lasso, True), 0.1)
        plain = Peer("scikit-learn", "Lasso", partial(lasso, False), 0.1)
        found = [gram] * (rows > columns and not sparse) + [plain, SKGLM, GLUM_CD, CYANURE[0]]
    elif work.loss == "squared":
        iterative = [scikit_learn(ridge, solver) for solver in ("lsqr", "sparse_cg")]
        found = order([scikit_learn(ridge, "cholesky", loosest=0.0)] * (not sparse) + [GLUM], iterative + CYANURE[:1])
    elif work.l1_ratio:
        found = [SKGLM, LIBLINEAR[0], SNAPML_PRIMAL, CYANURE[0], SAGA] + [GLUM_CD] * (columns <= 5000)
    elif work.loss == "softmax":
        found = order([NEWTON], [NEWTON_CG, *CYANURE, LBFGS, SAGA])
    elif sparse and columns > max(20 * rows, 100_000):
        found = [NEWTON_CG, SNAPML, *LIBLINEAR[::-1], *CYANURE, LBFGS, SAGA]  # Dual solvers suit few rows.
    else:
        found = order([NEWTON, GLUM], [NEWTON_CG, *CYANURE, LBFGS, SNAPML, *LIBLINEAR, SAGA])
    return [peer for peer in found if work.weights is None or peer.package != "cyanure"]


def fit(estimator, X, work):
    weights = {} if work.weights is None else {"sample_weight": work.weights}
    estimator.fit(X, work.y, **weights)
    return estimator


def coefficients(model, columns):
    """`coef_` with a row per class, which cyanure transposes, and `intercept_`."""
    coef = np.atleast_2d(model.coef_)
    return coef if coef.shape[1] == columns else coef.T, model.intercept_


def warm_up(peer, work):
    """Import the peer, and let skglm compile as it does in every process: neither is fitting."""
    module(peer.package)
    if peer.package == "skglm":
        few = work._replace(X=work.X[:300], y=work.y[:300])
        fit(peer.make(few, 1e-4, 1), few.X, few)
