"""The textbook updates as plain NumPy loops, written apart from the library."""

import numpy as np
from scipy.special import expit, softmax

SLOPES = {
    "squared_error": lambda y, z: z - y,
    "log_loss": lambda y, z: expit(z) - y if z.shape[1] == 1 else softmax(z, axis=1) - y,
    "hinge": lambda y, z: (1 - 2 * y) * ((2 * y - 1) * z < 1),
    "brier": lambda y, z: (expit(z) - y) * expit(z) * expit(-z),
    "poisson": lambda y, z: np.exp(z) - y,
}


def descend(X, Y, batches, rates, loss="squared_error", l1=0.0, l2=0.0, rule="plain", weight=None, offset=0.0):
    """Every iterate from zero, each as one row of coefficients and an intercept per column of Y."""
    n, d = X.shape
    A, weight = np.column_stack((X, np.ones(n))), np.ones(n) if weight is None else weight / weight.mean()
    l1, l2 = (np.append(np.broadcast_to(strength, d), 0) for strength in (l1, l2))
    w, v, s = np.zeros((3, Y.shape[1], d + 1))
    iterates, offset = [w], offset + np.zeros(Y.shape)
    for t, (rows, rate) in enumerate(zip(batches, rates, strict=True), 1):
        slope = SLOPES[loss](Y[rows], A[rows] @ w.T + offset[rows]) * weight[rows, None]
        g = slope.T @ A[rows] / len(rows) + l2 * w
        if rule == "plain":
            direction, gain = g, 1
        elif rule in ("momentum", "nesterov"):
            v = 0.9 * v + g
            direction, gain = v if rule == "momentum" else g + 0.9 * v, 10
        elif rule == "adagrad":
            s = s + g**2
            gain = 1 / (np.sqrt(s) + 1e-8)
            direction = gain * g
        else:
            v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g**2
            gain = 1 / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)
            direction = gain * v / (1 - 0.9**t)
        w = w - rate * direction
        w = np.sign(w) * np.maximum(np.abs(w) - rate * gain * l1, 0)
        iterates.append(w)
    return np.array(iterates)


def cycle(n, size, steps):
    return [np.arange(t * size, (t + 1) * size) % n for t in range(steps)]


def sample(n=60, d=7, seed=0, density=0.5):
    """Columns with zeros, and a quantity that depends on them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    return X, X @ rng.normal(size=d) + 0.5 + 0.3 * rng.normal(size=n)


def params(model):
    return np.column_stack((np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)))
