import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from schuss.errors import InputError
from schuss.tables import limits
from schuss.tables.schema import encode_training_frame
from schuss.tables.summary import TableSummary, summarise


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 600
    return pd.DataFrame(
        {
            "row": np.arange(n),
            "size": np.where(np.arange(n) < 100, np.nan, rng.normal(size=n)),
            "price": [f"{value:.2f} €".replace(".", ",") for value in rng.random(n) * 99],
            "city": np.sort(rng.choice(["Oslo", "oslo", "Bern", "", "12"], n)),
            "user": [f"u{value}" for value in rng.zipf(1.3, n)],
            "shop_id": rng.integers(0, 9, n),
            "sold": pd.date_range("2024-01-01", periods=n, freq="9h").strftime("%d/%m/%Y %H:%M"),
            "note": [" ".join(words) for words in rng.choice(list("abcdefghijklmnop"), (n, 5))],
        }
    )


@pytest.mark.parametrize("cuts", [[0, 0, 1, 10, 300, 600], [0, 599, 600]])
def test_batches_in_any_order_give_the_schema_of_the_whole(frame, cuts):
    whole, matrix = encode_training_frame(frame)
    batches = [frame[start:end] for start, end in pairwise(cuts)]
    summaries = [pickle.loads(pickle.dumps(summarise(batch))) for batch in reversed(batches)]
    streamed = reduce(TableSummary.merge, summaries).finish()
    assert list(whole.types.values()) == ["unused", "number", "number", *["category"] * 3, "date", "text"]
    assert (streamed.feature_names, streamed.notes) == (whole.feature_names, whole.notes)
    stacked = np.vstack([streamed.encode(batch).toarray() for batch in batches])
    np.testing.assert_allclose(stacked, matrix.toarray(), atol=1e-9)


def test_a_stray_cell_in_a_later_batch_is_found_with_its_row():
    numbers = summarise(pa.table({"x": np.arange(100.0)}))
    both = numbers.merge(summarise(pa.table({"x": ["1", "oops"]}), rows=101))
    assert both.mixed_names == ["x"]
    with pytest.raises(InputError, match="row 102 has 'oops'"):
        both.finish()


def test_memory_is_bounded_and_common_levels_survive(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COUNTED", 200)
    batches = (pa.table({"c": [f"r{b}x{n}" for n in range(150)] + ["common", "usual"] * 25}) for b in range(21))
    summary = reduce(TableSummary.merge, map(summarise, batches))
    assert len(summary.profiles["c"].levels) <= 200
    assert summary.finish(penalised=False).feature_names == ["c=common", "c=usual"]
