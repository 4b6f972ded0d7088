"""Data for the tests of files and clusters, and the comparison that they share."""

import numpy as np
import pandas as pd


def numeric(rows=30_000, columns=6, classes=2, seed=0):
    """Rows sorted by label, as in many real files."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * np.geomspace(0.1, 100, columns) + 3
    z = (X - 3) / X.std(axis=0) @ rng.normal(size=(columns, classes))
    y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def frame_of(X, **others):
    return pd.DataFrame(X, columns=[f"c{j}" for j in range(X.shape[1])]).assign(**others)


def raw_frame(rows=12_000, seed=0):
    """Numbers with gaps, levels of which one comes only at the end, words and dates."""
    rng = np.random.default_rng(seed)
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 10, rows).round(2))
    town = rng.choice(["Alba", "Bern", "Cork"], rows).astype(object)
    town[-200:] = "Zug"
    words = rng.choice([f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"], (rows, 5))
    day = np.datetime64("2024-01-01") + rng.integers(0, 400, rows).astype("timedelta64[D]")
    z = np.nan_to_num(age - 40) / 10 + (town == "Bern") - 2 * (town == "Zug") + (words == "waa").any(axis=1)
    bought = np.where(z + rng.logistic(size=rows) > 0, "yes", "no")
    notes = [" ".join(row) for row in words]
    return pd.DataFrame({"age": age, "town": town, "note": notes, "day": day.astype(str), "bought": bought})


def assert_same_model(found, expected, X):
    assert found.converged_
    assert list(found.coef_names_) == list(expected.coef_names_)
    scores = [getattr(model, "decision_function", model.predict)(X) for model in (found, expected)]
    if len(getattr(expected, "classes_", ())) > 2 and expected.loss == "log_loss":
        scores = [z - z.mean(axis=1, keepdims=True) for z in scores]  # Softmax ignores a common shift.
    np.testing.assert_allclose(*scores, atol=2e-4 * np.std(scores[1]))
