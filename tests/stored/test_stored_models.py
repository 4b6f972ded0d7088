"""Model files from every released format open whole, and predict what they did."""

import json
from pathlib import Path

import numpy as np
import pytest
from stored.kinds import KINDS, LABELS, X, Y, outputs

import schuss
from schuss.model.file import FORMAT_VERSION

VERSIONS = range(1, FORMAT_VERSION + 1)


def stored(version, name):
    return Path(__file__).parent / f"v{version}" / f"{name}.safetensors"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", KINDS)
def test_predictions_and_history_are_unchanged(version, name):
    found = outputs(name, schuss.load(stored(version, name)))
    for key, expected in json.loads(stored(version, name).with_suffix(".json").read_text()).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-10, atol=1e-12)
        else:
            assert found[key] == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_standard_errors_search_and_learning_state_still_work(version):
    design = np.column_stack((np.ones(len(X)), X))
    variance = np.linalg.lstsq(design, Y)[1] / (len(X) - 4) * np.diag(np.linalg.inv(design.T @ design))
    table = schuss.load(stored(version, "least_squares")).summary()
    np.testing.assert_allclose(np.sort(np.ravel(table.std_error)), np.sort(np.sqrt(variance)))
    searched = schuss.load(stored(version, "poisson_lasso"))
    assert searched.alpha_ == searched.alphas_[searched.cv_scores_.mean(axis=0).argmin()]
    for name in ("online", "softmax"):
        model = schuss.load(stored(version, name))
        before = model.coef_.copy()
        assert not np.array_equal(model.partial_fit(X, LABELS).coef_, before)
        assert model.score(X, LABELS) > 0.6
