"""Setosa against the other irises, by stratified mini-batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from schuss import plot
from schuss.demos.demo import Demo
from schuss.estimators import LinearClassifier
from schuss.solvers.steered import SGD

START: dict[str, Any] = {
    "coef_init": [0.05837806, 0.91017305, 0.71097702, 0.91990355],
    "intercept_init": 0.71139191,
}


def run() -> Demo:
    demo = Demo("iris")
    X, species = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, species == 0, test_size=0.2, random_state=10)
    train, test = (X_train, y_train), (X_test, y_test)
    setosa = round(12 * np.mean(y_train))
    demo.lines.append(f"Each batch of 12 holds {setosa} setosa and {12 - setosa} others, as the training rows do.")

    steps = SGD(learning_rate=0.02, batch_size=12, sampling="stratified", max_steps=100, record_every=1)
    model = LinearClassifier(alpha=0, solver=steps).fit(*train, **START)
    on_train, on_test = (model.history_.score(*rows, "accuracy") for rows in (train, test))
    demo.lines.append(
        f"Log loss at rate 0.02: accuracy goes from {on_train[0]:.3f} at step 0 "
        f"to {on_train[-1]:.3f} on train and {on_test[-1]:.3f} on test at step 100."
    )
    for ax, metric in zip(demo.axes("curves", "Brier score", "Accuracy"), ("brier", "accuracy"), strict=True):
        plot.metric(model, train, test, metric, ax=ax)

    true_mse = LinearClassifier("brier", alpha=0, solver=replace(steps, learning_rate=0.01)).fit(*train, **START)
    stuck = true_mse.history_.score(*train, "accuracy")
    demo.lines += [
        "Tutorials often call this update an MSE gradient at rate 0.01. The true one, loss='brier', "
        f"ends at accuracy {stuck[-1]:.3f}: the sigmoid is flat at this start.",
        f"The history holds copies, so it starts at intercept {model.history_.intercept[0, 0]:.8f}. "
        f"One that kept the live array would show the last, {model.intercept_[0]:.8f}, at step 0.",
    ]

    demo.facts = {"setosa_per_batch": setosa, "train": on_train, "test": on_test, "brier_loss": stuck}
    demo.facts["first_coef"] = model.history_.coef[0, 0]
    return demo
