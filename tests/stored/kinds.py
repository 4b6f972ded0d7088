"""One small model of each kind. `python tests/stored/kinds.py` stores them for a new format version."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from schuss import SGD, LinearClassifier, LinearRegressor
from schuss.model.file import FORMAT_VERSION

ROW = np.arange(60)
X = np.column_stack((np.sin(ROW), np.cos(3 * ROW) * 100, ROW % 4 == 0))
Y = np.exp(X[:, 0] + X[:, 2] + np.sin(7 * ROW) / 2)
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [0.8, 2])]
TABLE = pd.DataFrame(
    {
        "size": np.where(ROW % 7 == 0, np.nan, X[:, 0]),
        "colour": np.array(["Red", "green", "BLUE"])[ROW % 3],
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROW * 250, unit="h"),
        "new": X[:, 2] > 0,
        "note": [f"a {('bright', 'dark', 'plain')[i % 3]} room with {i % 5} doors, no. {i}" for i in ROW],
    }
)
KINDS = {
    "least_squares": lambda: LinearRegressor().fit(X, Y),
    "huber_targets": lambda: LinearRegressor("huber").fit(X, np.column_stack((Y, -Y))),
    "poisson_lasso": lambda: LinearRegressor("poisson", alpha="cv", alphas=3, l1_ratio=1).fit(X, Y),
    "logistic": lambda: LinearClassifier(class_weight={True: 2}).fit(X, Y > 1),
    "softmax": lambda: LinearClassifier().fit(X, LABELS),
    "hinge_sgd": lambda: LinearClassifier("hinge", solver=SGD(max_epochs=2, record_every=50)).fit(X, LABELS),
    "online": lambda: LinearClassifier().partial_fit(X, LABELS, classes=np.unique(LABELS)),
    "table": lambda: LinearClassifier(column_types={"note": "text"}).fit(TABLE, LABELS),
}


def outputs(name, model):
    rows = (TABLE if name == "table" else X)[:8]
    found = {"predict": model.predict(rows), "objective": model.history_.objective, "names": model.coef_names_}
    if hasattr(model, "decision_function"):
        found["scores"] = model.decision_function(rows)
    return {key: values.tolist() for key, values in found.items()}


if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir()  # The files of a released format are never written again.
    for name, fit in KINDS.items():
        model = fit()
        model.save(folder / f"{name}.safetensors")
        (folder / f"{name}.json").write_text(json.dumps(outputs(name, model)) + "\n")
