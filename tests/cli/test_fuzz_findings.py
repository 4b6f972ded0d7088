"""Model files that the fuzzer made: sound in their checksum, and wrong inside."""

from dataclasses import replace

import numpy as np
import pytest

from schuss.model.file import load_model


@pytest.mark.parametrize(
    "change",
    [
        {"notes": {"files": 5}},
        {"notes": {"files": {"target": 0.5}}},
        {"notes": {"files": {"offset": np.zeros(2)}}},
        {"notes": {"files": {"first_index": np.zeros(2)}}},
        {"notes": {"files": {"precedent": np.zeros(2)}}},
        {"classes": np.array([None, 1], object)},
    ],
)
def test_they_are_refused(schuss, houses, change):
    schuss("fit houses.csv -t sold --holdout 0 -o m")
    replace(load_model("m"), **change).save("m")
    schuss("evaluate m later.csv", fails="is damaged")
