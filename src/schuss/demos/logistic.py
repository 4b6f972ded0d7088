"""Logistic regression by stochastic gradient descent, on labels of ±1."""

import os
from typing import Any

import numpy as np

from schuss import plot
from schuss.demos.demo import Demo
from schuss.errors import InputError
from schuss.estimators import LinearClassifier
from schuss.formulas.links import expit
from schuss.plot.comparison import compare
from schuss.solvers.steered import SGD
from schuss.tables.inputs import find_inputs
from schuss.tables.matrices import matrix_parts, read_matrices

Rows = tuple[Any, Any]


def stand_in() -> tuple[Rows, Rows]:
    """Gaussian columns whose variances fall as 1/k, with labels drawn from a logistic model."""
    rng = np.random.default_rng(2017)
    X = rng.standard_normal((110_000, 100))
    X /= np.sqrt(np.arange(1, 101))
    y = np.where(rng.random(len(X)) < expit(X @ rng.normal(0, 1.5, 100)), 1, -1)
    return (X[:10_000], y[:10_000]), (X[10_000:], y[10_000:])


def _read(path: str | os.PathLike[str]) -> tuple[Rows, Rows]:
    source, *others = find_inputs(path)
    parts = {part: read_matrices(source, part) for part in matrix_parts(source)}
    if others or len(parts) < 2 or not all(part.vectors for part in parts.values()):
        raise InputError(f"{path} must be one file with the variables Xtrain, ytrain, Xtest and ytest.")
    train, test = parts["train"], parts["test"]
    return (train.X, train.vectors["y"]), (test.X, test.vectors["y"])


def run(path: str | os.PathLike[str] | None = None) -> Demo:
    demo = Demo("logistic")
    train, test = stand_in() if path is None else _read(path)
    source = "No file was given, so a synthetic stand-in for data_orsay_2017.mat is used" if path is None else path
    rows, columns = train[0].shape
    demo.lines.append(f"{source}: {rows:,} training and {len(test[1]):,} test rows of {columns} columns.")

    steps = SGD(learning_rate=1.0, batch_size=10, sampling="cycle", max_steps=1000, record_every=10)
    model = LinearClassifier(alpha=0, solver=steps).fit(*train)
    accuracy, best = model.score(*test), LinearClassifier(alpha=0).fit(*train).score(*test)
    demo.lines += [
        f"1,000 steps at batch size 10 and rate 1: test accuracy {accuracy:.3f} at a threshold of 0.5.",
        f"The exact optimum has test accuracy {best:.3f}.",
    ]
    for ax, metric in zip(demo.axes("curves", "Log loss", "Accuracy"), ("loss", "accuracy"), strict=True):
        plot.metric(model, train, test, metric, ax=ax)

    (ax,) = demo.axes("batches", "Batch sizes, at rate 1")
    runs = compare(model, *train, batch_size=[1, 5, 100], ax=ax).models
    for ax, size in zip(demo.axes("sampling", "Batch size 1", "Batch size 10"), (1, 10), strict=True):
        orders = compare(model, *train, batch_size=size, sampling=["cycle", "sample"], ax=ax).models
        runs |= {f"batch_size={size}, {label}": fitted for label, fitted in orders.items()}
    # The last record of a noisy descent is luck, so the second half is averaged.
    late = {label: float(fitted.history_.objective[50:].mean()) for label, fitted in runs.items()}
    demo.lines.append("Mean training loss over steps 500 to 1,000:")
    demo.lines += [f"  {label:<32}{value:.3f}" for label, value in late.items()]

    demo.facts = {
        "accuracy": accuracy,
        "best_accuracy": best,
        "records": len(model.history_),
        "late_loss": late,
    }
    return demo
