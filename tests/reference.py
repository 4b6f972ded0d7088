"""High-accuracy reference optimum for L2-penalised linear models.

    f(W, b) = sum_i s_i loss(y_i, x_i W + b) / sum_i s_i + alpha/2 ||W||^2

The loss is half the squared residual, logistic, or softmax (one column per
class, all penalised). Solved by damped Newton in float64 on centred, scaled
columns; ``objective`` works from the raw data in long double.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

LONG = np.longdouble


class Optimum(NamedTuple):
    coef: np.ndarray  # (d, k); k = 1 unless multiclass
    intercept: np.ndarray  # (k,)
    f_star: float
    f_null: float  # the intercept-only optimum


def _unpack(problem, dtype):
    X = problem.X.toarray() if sparse.issparse(problem.X) else problem.X
    s = np.ones(len(X)) if problem.sample_weight is None else problem.sample_weight
    s = s.astype(dtype)
    Y = np.eye(problem.y.max() + 1)[problem.y] if problem.task == "multiclass" else problem.y[:, None]
    return X.astype(dtype), Y.astype(dtype), s / s.sum()


def _loss(task, scores, Y):
    """Return the per-row loss and the predicted mean."""
    if task == "regression":
        return 0.5 * (scores - Y)[:, 0] ** 2, scores
    if task == "binary":
        return np.logaddexp(0, (1 - 2 * Y) * scores)[:, 0], np.exp(-np.logaddexp(0, -scores))
    shifted = scores - scores.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -(Y * log_p).sum(axis=1), np.exp(log_p)


def _design(X, s, alpha):
    centre = s @ X
    scale = np.sqrt(s @ (X - centre) ** 2 + alpha)
    Z = np.column_stack([(X - centre) / scale, np.ones(len(X))])
    return Z, centre, scale, np.append(alpha / scale**2, 0)


def _newton_step(task, Z, s, mean, ridge, gradient):
    m, k = gradient.shape
    H = np.zeros((m, k, m, k))
    for a in range(k):
        for b in range(k):
            curvature = 1 if task == "regression" else mean[:, a] * ((a == b) - mean[:, b])
            H[:, a, :, b] = Z.T @ (Z * (s * curvature)[:, None]) + (a == b) * np.diag(ridge)
    if task == "multiclass":
        H[-1, :, -1, :] += 1  # Pin the free common shift of the intercepts.
    H = H.reshape(m * k, m * k)
    return linalg.cho_solve(linalg.cho_factor(H), gradient.ravel()).reshape(m, k)


def objective(problem, coef, intercept, alpha):
    """Evaluate f on raw coefficients in long double."""
    X, Y, s = _unpack(problem, LONG)
    W = np.asarray(coef, LONG).reshape(X.shape[1], Y.shape[1])
    losses, _ = _loss(problem.task, X @ W + np.asarray(intercept, LONG).ravel(), Y)
    return float(s @ losses + alpha / 2 * (W**2).sum())


def relative_gap(problem, coef, intercept, optimum, alpha):
    """(f - f*) / (f0 - f*): 0 is optimal and 1 is no better than a constant."""
    f = objective(problem, coef, intercept, alpha)
    return (f - optimum.f_star) / (optimum.f_null - optimum.f_star)


def solve(problem, alpha=1e-4, start=None):
    """Return the optimum, or raise if Newton does not converge. A `start` (coef, intercept) only saves steps."""
    task = problem.task
    X, Y, s = _unpack(problem, np.float64)
    Z, centre, scale, ridge = _design(X, s, alpha)
    prior = s @ Y
    theta = np.zeros((Z.shape[1], Y.shape[1]))
    if task == "regression":
        theta[-1] = prior
    else:
        theta[-1] = np.log(prior / (1 - prior) if task == "binary" else prior)
    f_null = objective(problem, theta[:-1], theta[-1], alpha)
    if start is not None:
        coef = np.reshape(start[0], theta[:-1].shape)
        theta = np.vstack((coef * scale[:, None], start[1] + centre @ coef))

    def value(t):
        return s @ _loss(task, Z @ t, Y)[0] + 0.5 * (ridge @ t**2).sum()

    for _ in range(200):
        mean = _loss(task, Z @ theta, Y)[1]
        gradient = Z.T @ (s[:, None] * (mean - Y)) + ridge[:, None] * theta
        step = _newton_step(task, Z, s, mean, ridge, gradient)
        decrement = (gradient * step).sum()
        if decrement <= 1e-20 * f_null:
            break
        t, f = 1.0, value(theta)
        while t > 1e-12 and not value(theta - t * step) <= f - 1e-4 * t * decrement + 1e-13 * f_null:
            t /= 2
        theta -= t * step
    else:
        raise RuntimeError("Newton did not converge")
    coef = theta[:-1] / scale[:, None]
    intercept = (theta[-1] - centre.astype(LONG) @ coef).astype(np.float64)
    return Optimum(coef, intercept, objective(problem, coef, intercept, alpha), f_null)
