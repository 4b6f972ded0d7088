"""Every registered loss, as an array formula and inside the kernels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special
from sklearn import metrics

from schuss.data.block import Block
from schuss.engines import sums
from schuss.engines.matrices import as_matrix
from schuss.formulas.losses import LOSSES, SOFTMAX, find_loss

ALL = [*LOSSES, "softmax"]


def loss_named(name):
    if name == "softmax":
        return SOFTMAX
    return replace(find_loss(name, LOSSES[name].task, epsilon=0.7, quantile=0.3, power=1.4), width=0.2)


def targets(loss, rng, rows):
    if loss.task == "regression":
        return rng.gamma(2, size=(rows, 1))
    return rng.integers(3 if loss.normalised else 2, size=(rows, 1)) * 1.0


@pytest.mark.parametrize("name", ALL)
def test_derivatives_match_finite_differences(name):
    loss, rng, h = loss_named(name), np.random.default_rng(0), 1e-6
    outputs = 3 if loss.normalised else 1
    y, z = Block(None, range(400), targets(loss, rng, 400)).targets(outputs), rng.normal(0, 2, (400, outputs))
    nudge = h * np.eye(outputs)[0]
    _, slope, curvature = loss.terms(y, z)
    above, below = loss.terms(y, z + nudge), loss.terms(y, z - nudge)
    np.testing.assert_allclose((above[0] - below[0]).sum(axis=1) / (2 * h), slope[:, 0], rtol=1e-5, atol=1e-6)
    bend = (above[1] - below[1])[:, 0] / (2 * h)
    assert np.abs(bend).max() <= loss.max_curvature * (1 + 1e-6)
    if loss.convex:
        np.testing.assert_allclose(bend, curvature[:, 0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("squared_error", lambda y, z: metrics.mean_squared_error(y, z) / 2),
        ("huber", lambda y, z: special.huber(0.7, y - z).mean()),
        ("quantile", lambda y, z: metrics.mean_pinball_loss(y, z, alpha=0.3)),
        ("epsilon_insensitive", lambda y, z: np.maximum(np.abs(y - z) - 0.7, 0).mean()),
        ("poisson", lambda y, z: metrics.mean_poisson_deviance(y, np.exp(z)) / 2),
        ("gamma", lambda y, z: metrics.mean_gamma_deviance(y, np.exp(z)) / 2),
        ("tweedie", lambda y, z: metrics.mean_tweedie_deviance(y, np.exp(z), power=1.4) / 2),
        ("log_loss", lambda y, z: metrics.log_loss(y, special.expit(z))),
        ("brier", lambda y, z: metrics.brier_score_loss(y, special.expit(z)) / 2),
        ("hinge", lambda y, z: metrics.hinge_loss(y, z)),
        ("squared_hinge", lambda y, z: np.mean(np.maximum(1 - (2 * y - 1) * z, 0) ** 2)),
        ("modified_huber", lambda y, z: np.mean(2 * special.huber(2, np.maximum(1 - (2 * y - 1) * z, 0)))),
    ],
)
def test_values_match_other_libraries(name, expected):
    loss, rng = replace(loss_named(name), width=1e-30), np.random.default_rng(1)
    y, z = targets(loss, rng, 200)[:, 0], rng.normal(0, 2, 200)
    assert loss.terms(y, z)[0].mean() == pytest.approx(expected(y, z), rel=1e-12)


@pytest.mark.parametrize("name", ALL)
def test_kernels_agree_with_the_formula_at_extreme_scores(name):
    loss = loss_named(name)
    outputs, top = 3 if loss.normalised else 1, 600 if loss.targets else 1e6
    for score in (-top, -700 / 1.2, -36, -1e-9, 0, 0.3, 36, top):
        for target in (0.0, 1.0) if name != "gamma" else (1e-200, 1.0):
            block = Block(np.ones((1, 1)), range(1), np.array([[target]]))
            params = np.column_stack((score * np.array([1, 0.5, -1])[:outputs], np.zeros(outputs)))
            value, slope, _ = loss.terms(block.targets(outputs), params[:, :1].T)
            found = sums.loss_sums(block, loss, params)
            assert np.isfinite(found[:, :3]).all()
            np.testing.assert_allclose(found[:, 2], value[0], rtol=1e-11, atol=1e-15)
            np.testing.assert_allclose(found[:, 0], slope[0], rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("name", ["log_loss", "softmax"])
@pytest.mark.parametrize("storage", ["float64", "float32", "csr"])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 7), (37, 8), (301, 19), (40, 300)])
def test_passes_match_numpy(name, storage, rows, columns):
    loss, rng = loss_named(name), np.random.default_rng(2)
    outputs = 3 if loss.normalised else 1
    dense = (rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)).astype(np.float32)
    X = as_matrix(sparse.csr_array(dense * np.float64(1)) if storage == "csr" else dense.astype(storage), 1)
    whole = Block(X, range(rows), targets(loss, rng, rows), rng.random(rows), rng.normal(size=(rows, outputs)))
    params = rng.normal(size=(outputs, columns + 1))
    for block in (whole, whole.part(rows // 2, rows), whole.take(rng.integers(rows, size=rows + 2))):
        x, u = np.column_stack((dense[block.rows].astype(float), np.ones(len(block)))), block.weight
        z = x @ params.T + block.offset
        value, slope, _ = loss.terms(block.targets(outputs), z)
        np.testing.assert_allclose(sums.scores(block, params), z, atol=1e-12)
        expected = np.column_stack(((slope.T * u) @ x, u @ value))
        np.testing.assert_allclose(sums.loss_sums(block, loss, params)[:, :-2], expected, atol=1e-11)
        moments, mean = sums.moments(block), np.average(x[:, :-1], 0, u)
        np.testing.assert_allclose(moments.mean, mean, atol=1e-12)
        np.testing.assert_allclose(moments.squares, u @ (x[:, :-1] - mean) ** 2, atol=1e-11)
        np.testing.assert_allclose(moments.present, u @ (x[:, :-1] != 0), atol=1e-11)
        chosen = np.arange(0, columns, 2)
        view = sums.Columns(chosen, np.zeros(len(chosen)), np.ones(len(chosen)))
        kept = x[:, [*chosen, -1]]
        np.testing.assert_allclose(sums.gram(block, view), (kept.T * u) @ kept, atol=1e-11)
        if storage == "csr":
            half = sums.half_sparse_gram(block, view)
            np.testing.assert_allclose(half + half.T, (kept.T * u) @ kept, atol=1e-11)
