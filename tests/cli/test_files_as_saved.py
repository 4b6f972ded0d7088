"""Files as people save them give the clean file's model and scores, or a message that names the cause."""

import pandas as pd
import pytest


@pytest.mark.parametrize("name", ["totals.csv", "totals.xlsx"])
def test_totals_are_skipped_though_their_label_is_in_an_unused_column(schuss, houses, name):
    rows = houses.drop(columns="sold").assign(id=range(len(houses)))
    totals = pd.DataFrame([{"id": "Total", "size": rows["size"].sum(), "price": rows["price"].sum()}])
    table = pd.concat([rows, totals])
    (table.to_csv if name.endswith("csv") else table.to_excel)(name, index=False)
    schuss("fit houses.csv -t price --drop sold --holdout 0 -o model")
    clean, found = (schuss("evaluate model --json", data) for data in ("houses.csv", name))
    assert found.json["scores"] == pytest.approx(clean.json["scores"])
    predicted = schuss("predict model", name)
    assert len(predicted.rows) == len(houses)
    assert "holds totals" in predicted.err
