"""Each loss and penalty against an outside solver, on public data as it comes."""

import gzip
import tarfile
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, special
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

from schuss import LinearClassifier, LinearRegressor


def table(shared_data, name, target, drop=()):
    frame = pd.read_csv(shared_data / "tables" / name).dropna()
    X = pd.get_dummies(frame.drop(columns=[target, *drop]), drop_first=True)
    return X.to_numpy(float), frame[target].to_numpy(float), frame


@pytest.fixture(scope="module", params=[("california_housing", "median_house_value"), ("diamonds", "price")])
def prices(request, shared_data):
    return table(shared_data, f"{request.param[0]}.csv.gz", request.param[1])[:2]


@pytest.fixture(scope="module", params=["sms", "reviews"])
def texts(request, shared_data):
    if request.param == "sms":
        with gzip.open(shared_data / "text/SMSSpamCollection.gz", "rt", encoding="utf-8") as file:
            labels, documents = zip(*(line.split("\t", 1) for line in file), strict=True)
    else:
        with tarfile.open(shared_data / "text/review_polarity.tar.gz") as archive:
            reviews = [(m.name.split("/")[-2], archive.extractfile(m).read(1500)) for m in archive if "/cv" in m.name]
        labels, documents = zip(*reviews, strict=True)
    return TfidfVectorizer(min_df=3).fit_transform(documents), np.unique(labels, return_inverse=True)[1] * 2 - 1


def gap(ours, theirs, constant):
    return (ours - theirs) / (constant - theirs)


@pytest.mark.parametrize(
    ("name", "target", "exposure", "drop"),
    [
        ("dataCar.csv.gz", "numclaims", "exposure", ["clm", "claimcst0", "X_OBSTAT_"]),
        ("mass_insurance.csv", "Claims", "Holders", []),
    ],
)
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_counts_with_exposure(shared_data, name, target, exposure, drop, loss):
    X, y, frame = table(shared_data, name, target, [exposure, *drop])
    offset = np.log(frame[exposure].to_numpy(float))
    family = sm.families.Poisson() if loss == "poisson" else sm.families.Tweedie(var_power=1.5)
    peer, constant = (sm.GLM(y, x, family, offset=offset).fit() for x in (sm.add_constant(X), np.ones(len(y))))
    model = LinearRegressor(loss, standard_errors=False).fit(X, y, offset=offset)
    assert model.converged_
    assert gap(family.deviance(y, model.predict(X, offset)), peer.deviance, constant.deviance) <= 1e-6


def test_gamma(prices):
    X, y = prices
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = linear_model.GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(scaled, y)
    deviance = sm.families.Gamma(sm.families.links.Log()).deviance
    ours = deviance(y, LinearRegressor("gamma").fit(X, y).predict(X))
    assert gap(ours, deviance(y, peer.predict(scaled)), deviance(y, np.full(len(y), y.mean()))) <= 1e-6


def test_huber_follows_the_scale_of_its_residuals(prices):
    X, y = prices
    model = LinearRegressor("huber").fit(X, y)
    residual, threshold = y - model.predict(X), model.epsilon_
    assert threshold == pytest.approx(1.345 * np.median(np.abs(residual)) / 0.6745, rel=0.01)
    design, theirs = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0)), residual
    for _ in range(60):  # Iteratively reweighted least squares.
        weighted = design.T * np.minimum(1, threshold / np.abs(theirs))
        theirs = y - design @ np.linalg.solve(weighted @ design, weighted @ y)
    values = [special.huber(threshold, r).mean() for r in (residual, theirs, y - np.median(y))]
    assert model.converged_
    assert gap(*values) <= 1e-6


def piecewise_optimum(X, y, low, high, margin=0.0):
    """The dual linear programme of the mean of max(low·r, high·r), for residuals r outside `margin`."""
    design = sm.add_constant((X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12), has_constant="add")
    costs, bounds = np.append(margin - y, margin + y) / y.std(), [(0, high)] * len(y) + [(0, -low)] * len(y)
    found = optimize.linprog(
        costs, A_eq=np.hstack((design.T, -design.T)), b_eq=np.zeros(design.shape[1]), bounds=bounds
    )
    return -found.fun * y.std() / len(y)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_quantile(prices, level):
    X, y = (part[::9] for part in prices)
    model = LinearRegressor("quantile", quantile=level).fit(X, y)
    ours, constant = (
        np.maximum(level * r, (level - 1) * r).mean() for r in (y - model.predict(X), y - np.quantile(y, level))
    )
    assert model.converged_
    assert -1e-7 <= gap(ours, piecewise_optimum(X, y, level - 1, level), constant) <= model.gap_ <= 1e-4


def test_epsilon_insensitive(prices):
    X, y = (part[::9] for part in prices)
    margin = 0.2 * y.std()
    model = LinearRegressor("epsilon_insensitive", epsilon=margin).fit(X, y)
    ours = np.maximum(np.abs(y - model.predict(X)) - margin, 0).mean()
    constant = piecewise_optimum(X[:, :0], y, -1, 1, margin)
    assert model.converged_
    assert gap(ours, piecewise_optimum(X, y, -1, 1, margin), constant) <= 1e-4


def test_hinge(texts):
    (X, y), alpha = texts, 1 / len(texts[1])
    model = LinearClassifier("hinge", penalty_scale=None).fit(X, y)
    peer = SVC(kernel="precomputed", tol=1e-7).fit((X @ X.T).toarray(), y)

    def objective(w, b):
        return np.maximum(1 - y * (X @ w + b), 0).mean() + alpha / 2 * w @ w

    theirs = objective(X[peer.support_].T @ peer.dual_coef_[0], peer.intercept_)
    constant = 2 * min(np.mean(y > 0), np.mean(y < 0))
    assert model.converged_
    assert gap(objective(model.coef_[0], model.intercept_), theirs, constant) <= model.gap_ <= 1e-4


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "modified_huber"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_elastic_net_on_words(texts, loss, l1_ratio):
    """The peer is L-BFGS-B on the positive and negative parts of the coefficients."""
    (X, y), alpha, d = texts, 3e-4, texts[0].shape[1]

    def objective(parts):
        w = parts[:d] - parts[d:-1]
        margin = y * (X @ w + parts[-1])
        inside = np.clip(1 - margin, 0, 2 if loss == "modified_huber" else np.inf)
        value, slope = inside * (2 * (1 - margin) - inside), -2 * inside
        if loss == "log_loss":
            value, slope = np.logaddexp(0, -margin), -special.expit(-margin)
        pull = X.T @ (slope * y) / len(y) + alpha * (1 - l1_ratio) * w
        penalty = alpha * (l1_ratio * parts[:-1].sum() + (1 - l1_ratio) / 2 * w @ w)
        return value.mean() + penalty, np.r_[alpha * l1_ratio + pull, alpha * l1_ratio - pull, np.mean(slope * y)]

    model = LinearClassifier(loss, alpha=alpha, l1_ratio=l1_ratio, penalty_scale=None).fit(X, y)
    ours = np.r_[np.maximum(model.coef_[0], 0), np.maximum(-model.coef_[0], 0), model.intercept_]
    bounds = optimize.Bounds(np.r_[np.zeros(2 * d), -np.inf])
    best = optimize.minimize(
        objective, ours, jac=True, bounds=bounds, options={"ftol": 0, "gtol": 1e-11, "maxiter": 150}
    )
    constant = optimize.minimize_scalar(lambda b: objective(np.r_[np.zeros(2 * d), b])[0]).fun
    assert model.converged_
    assert gap(objective(ours)[0], best.fun, constant) <= 1e-6
    if l1_ratio:
        assert np.count_nonzero(model.coef_) <= 1.01 * np.count_nonzero(best.x[:-1]) < 0.6 * d


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_lasso_on_raw_columns(prices, storage):
    X, y = prices
    scale = np.sqrt(X.var(axis=0) / (X != 0).mean(axis=0))
    alpha = 0.01 * y.std()
    model = LinearRegressor(alpha=alpha, l1_ratio=1).fit(storage(X), y)
    with warnings.catch_warnings(action="ignore"):
        peer = linear_model.Lasso(alpha, precompute=True, tol=1e-13, max_iter=100_000).fit(X / scale, y)
    np.testing.assert_allclose(model.coef_ * scale, peer.coef_, atol=2e-3 * y.std())
    assert np.array_equal(model.coef_ == 0, peer.coef_ == 0)
