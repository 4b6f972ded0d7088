"""Files as people save them give the clean file's model and scores, or a message that names the cause."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest


@pytest.fixture
def fit(schuss):
    def coefficients(data, *options):
        found = schuss("fit -t price -o model --holdout 0 --json --coefficients", data, *options).json
        return {term["name"]: pytest.approx(term["coefficient"]) for term in found["coefficients"]}

    return coefficients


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
    assert "with totals" in predicted.err


@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("reset", [False, True])
def test_the_saved_index_of_some_rows_is_no_feature(fit, houses, method, reset):
    rows = houses.set_axis(np.random.default_rng(0).permutation(5000)[: len(houses)])
    name = "rows.xlsx" if method == "to_excel" else "rows"
    getattr(rows.reset_index() if reset else rows, method)(name)
    assert fit(name) == fit("houses.csv")


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(1400, 2000, 2, name="year"), pd.date_range("2020", periods=300), pd.Index([*"abc"] * 100, name="k")],
)
def test_a_pandas_index_in_parquet_is_a_column_as_in_csv(fit, houses, index):
    rows = houses[["size", "price"]].set_axis(index)
    rows.to_csv("rows.csv")
    rows.to_parquet("rows.parquet")
    expected = fit("rows.csv")
    assert len(expected) > 2
    assert fit("rows.parquet", "-t", "-1") == expected


def test_categorical_codes_stay_categories_in_parquet(fit, houses):
    houses.assign(town=pd.Categorical(houses["town"].factorize()[0])).to_parquet("rows.parquet")
    assert {"town=0", "town=1", "town=2"} <= fit("rows.parquet").keys()


def test_dictionaries_that_only_save_space_change_nothing(fit, houses):
    rows = houses.assign(day=pd.date_range("2020", periods=100).repeat(3), ref=[f"r{n}" for n in range(300)])
    rows.to_csv("rows.csv", index=False)
    rows.astype(str).astype("category").to_parquet("rows.parquet")
    assert fit("rows.parquet") == fit("rows.csv")


def test_partition_folders_are_columns(schuss, fit, houses):
    rows = houses.assign(town=houses["town"].replace("Ayr", "St Ives/Bay"))
    rows.to_csv("rows.csv", index=False)
    rows.to_parquet("run=1", partition_cols=["town"])
    assert fit("rows.csv") == fit("run=1/**/*.parquet")
    rows[rows["town"] == "Bath"].to_csv("bath.csv", index=False)
    assert schuss("predict model run=1/town=Bath/*").out == schuss("predict model bath.csv").out
    schuss("fit run=1 -t price", fails="'run=1/**/*.parquet'")


@pytest.mark.parametrize("corner", [(0, 0), (3, 27)])
def test_cells_merged_down_a_column_hold_their_value_in_every_row(fit, houses, corner):
    rows = houses.sort_values(["town", "sold"]).set_index(["town", "sold", "size"])
    rows.to_excel("rows.xlsx", startrow=corner[0], startcol=corner[1])
    assert openpyxl.load_workbook("rows.xlsx").active.merged_cells.ranges
    assert fit("rows.xlsx") == fit("houses.csv")


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl"])
def test_the_decimal_option_holds_in_every_format_and_is_remembered(schuss, fit, houses, name):
    plain = houses.assign(size=houses["size"] + 0.125)
    plain.to_csv("rows.csv", index=False)
    rows = plain.assign(size=[f"{size:.3f}".replace(".", ",") for size in plain["size"]])
    rows.to_parquet(name) if name.endswith("parquet") else rows.to_json(name, orient="records", lines=True)
    assert fit("rows.csv") == fit(name, "--decimal", ",")
    scores = [schuss("evaluate model --json", data).json["scores"] for data in (name, "rows.csv")]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("column", ["size", "price"])
@pytest.mark.parametrize(("unit", "factor"), [("k", 1e3), ("M", 1e6), ("%", 0.01)])
def test_scaled_numbers_beside_bare_ones_are_refused(schuss, houses, column, unit, factor):
    cells = [f"{value / factor:f}{unit}" if row % 4 else value for row, value in enumerate(houses[column])]
    houses.assign(**{column: cells}).to_csv("rows.csv", index=False)
    schuss("fit rows.csv -t price", fails=f"holds numbers in {unit!r}, but row 1 has a bare")


def test_a_few_scaled_numbers_do_not_turn_a_column_into_labels(schuss, houses):
    cells = [value if row % 4 else f"{value / 1000:f}k" for row, value in enumerate(houses["size"])]
    houses.assign(size=cells).to_csv("rows.csv", index=False)
    schuss("fit rows.csv -t price", fails="mixes the units")


def test_a_model_of_percentages_refuses_fractions(schuss, fit, houses):
    houses.assign(size=[f"{size}%" for size in houses["size"]]).to_csv("rows.csv", index=False)
    houses.assign(size=houses["size"] / 100).to_parquet("later.parquet")
    assert fit("houses.csv") == fit("rows.csv")
    schuss("predict model later.parquet", fails="another scale")


@pytest.mark.parametrize("width", [2, 100])
@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl", "rows.csv"])
def test_lists_of_numbers_are_not_taken_for_words(schuss, houses, name, width):
    rows = houses.assign(vector=np.random.default_rng(0).normal(size=(len(houses), width)).tolist())
    rows.to_parquet("rows.parquet")
    rows.to_json("rows.jsonl", orient="records", lines=True)
    rows.to_csv("rows.csv")
    schuss("fit -t price", name, fails="'vector' holds lists of numbers")


def test_a_json_key_in_two_spellings_is_refused(schuss):
    rows = [{"x" if row < 5 else "X": row, "y": row / 2} for row in range(10)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    schuss("fit rows.jsonl -t y", fails="'x' in some rows and 'X' in others")


@pytest.mark.parametrize("name", ["rows.csv.zip", "rows.csv.tar.gz"])
def test_an_archive_is_named_as_one(schuss, houses, name):
    houses.to_csv(name)
    schuss("fit -t price", name, fails="is an archive")


@pytest.mark.parametrize(
    ("y", "classes"), [(np.array([0, 1], np.longdouble), [0, 1]), (np.array(["né".encode(), b"si"]), ["né", "si"])]
)
def test_npz_labels_of_rarer_types(schuss, y, classes):
    np.savez("rows.npz", X=np.arange(20), y=np.tile(y, 10))
    assert schuss("fit rows.npz --json").json["classes"] == classes


def test_gaps_without_indicators_become_the_mean(fit):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(50, 8)), columns=[*"abcdefgh"]).mask(np.eye(50, 8, dtype=bool))
    rows = features.assign(price=rng.normal(size=50))
    rows.to_csv("gaps.csv", index=False)
    rows.fillna(rows.mean()).to_csv("filled.csv", index=False)
    assert fit("gaps.csv") == fit("filled.csv")


def test_index_zero_in_one_libsvm_file_sets_the_numbering_of_all_and_of_later_ones(schuss):
    Path("a.svm").write_text("8.5 1:4\n2.5 1:1\n")
    Path("b.svm").write_text("15.5 0:5\n3.5 0:1\n")
    schuss("fit a.svm b.svm --holdout 0 -o model")
    assert [float(row["prediction"]) for row in schuss("predict model a.svm").rows] == pytest.approx([8.5, 2.5])


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_decimal_comma_that_first_shows_far_down(schuss, fit, separator):
    size = np.append(np.zeros(2500), np.arange(1, 40) + 0.125)
    rows = pd.DataFrame({"size": size, "price": 4 * size})
    rows.to_csv("rows.csv", index=False, sep=separator, decimal=",", float_format="%g")
    assert fit("rows.csv")["size"] == 4
    rows.assign(price=size).to_csv("rows.csv", index=False, sep=separator, decimal=",", float_format="%g")
    schuss("fit rows.csv -t price", fails="could have a decimal mark or a thousands mark")


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b %Y", "%B-%Y"])
def test_months_are_dates(fit, houses, pattern):
    rows = houses.assign(month=pd.date_range("1999", periods=50, freq="MS").repeat(6))
    rows.to_csv("days.csv", index=False)
    rows.to_csv("months.csv", index=False, date_format=pattern)
    assert fit("months.csv") == fit("days.csv")


@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        (lambda n: f"{n}.5" if n % 2 else f"{n},5", "numbers"),
        (lambda n: n if n % 5 else f"~{n}", "numbers"),
        (lambda n: f"'{n}", "numbers"),
        (lambda n: f'="{n}"', "numbers"),
        (lambda n: f"{n}:15:00", "dates or durations"),
        (lambda n: pd.Timedelta(hours=n), "dates or durations"),
        (lambda n: pd.Timestamp(n, unit="D").ctime(), "dates or durations"),
    ],
)
def test_values_in_an_unknown_spelling_do_not_become_labels(schuss, houses, spell, kind):
    houses.assign(x=[str(spell(n)) for n in houses.index]).to_csv("rows.csv", index=False)
    schuss("fit rows.csv -t price", fails=f"'x' seems to hold {kind}")


def test_a_formula_that_was_never_computed_is_no_gap(schuss, houses):
    houses.assign(double=[f"=2*A{row + 2}" for row in houses.index]).to_excel("rows.xlsx", index=False)
    schuss("fit rows.xlsx -t price", fails="Cell E2 of rows.xlsx has a formula but no result")


def test_headers_from_numpy_and_of_falling_wavenumbers(schuss, fit, houses):
    np.savetxt("rows.txt", houses[["size", "price"]], header="size price")
    assert fit("rows.txt") == fit("houses.csv", "--drop", "town", "--drop", "sold")
    spectra = pd.DataFrame(np.random.default_rng(0).random((300, 8)), columns=range(4000, 3920, -10))
    spectra.assign(sold=houses["sold"]).to_csv("spectra.csv", index=False)
    assert schuss("fit spectra.csv -t -1 --json").json["classes"] == ["no", "yes"]
