"""A line through 100 points, in closed form and by gradient descent."""

import numpy as np
from sklearn.datasets import make_regression

from schuss import plot
from schuss.demos.demo import Demo
from schuss.estimators import LinearRegressor
from schuss.solvers.steered import GD
from schuss.training.spectrum import curvature


def run() -> Demo:
    demo = Demo("regression")
    X, y = make_regression(n_samples=100, n_features=1, n_informative=1, noise=20, random_state=0)

    exact = LinearRegressor(solver="exact").fit(X, y)
    residual = exact.predict(X) - y
    mse, gradient = np.mean(residual**2), np.hypot(residual.mean(), np.mean(residual * X[:, 0]))
    demo.lines += [
        f"Closed form: intercept {exact.intercept_:.8f}, slope {exact.coef_[0]:.8f}.",
        f"MSE {mse:.2f}, RMSE {np.sqrt(mse):.2f}, length of the gradient {gradient:.12f}.",
    ]

    shape = curvature(X, y)
    demo.lines.append(
        f"The Gram matrix has eigenvalues mu = {shape.mu:.8f} and L = {shape.L:.8f}, "
        f"so the rate 1/L is {shape.learning_rate:.4f}."
    )

    rates = {"0.01": 0.01, "0.1": 0.1, "1/L": shape.learning_rate}
    runs = {
        f"rate {name}": LinearRegressor(solver=GD(learning_rate=rate, max_steps=30)).fit(X, y)
        for name, rate in rates.items()
    }
    ends = {name: (model.intercept_, model.coef_[0]) for name, model in runs.items()}
    for name, (intercept, slope) in ends.items():
        demo.lines.append(f"30 steps at {name} from zero: intercept {intercept:.8f}, slope {slope:.8f}.")

    plot.fitted_line(exact, X, y, ax=demo.axes("fit", "The closed form")[0])
    solid, flat = demo.axes("surface", "30 steps at rate 0.1", "The same, from above", solid=0)
    plot.surface(runs["rate 0.1"], X, y, ax=solid)
    plot.contours(runs["rate 0.1"], X, y, ax=flat)
    plot.excess_loss(runs, X, y, ax=demo.axes("rates", "Three learning rates")[0])

    demo.facts = {"exact": (exact.intercept_, exact.coef_[0]), "mse": mse, "gradient": gradient}
    demo.facts |= {"eigenvalues": (shape.mu, shape.L), **ends}
    return demo
