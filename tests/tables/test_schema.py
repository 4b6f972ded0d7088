import datetime as dt
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from schuss.errors import InputError
from schuss.tables import limits
from schuss.tables.schema import Schema, encode_training_frame

LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])


def features(schema, matrix):
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    return dict(zip(schema.feature_names, dense.T.tolist(), strict=True))


def fit(columns, **options):
    return features(*encode_training_frame(pa.table(columns), **options))


@LIBRARIES
def test_a_numeric_frame_is_its_array(make):
    columns = {"id": list(range(1, 31)), "flag": [True, False] * 15, "same": [2.5] * 30}
    schema, matrix = encode_training_frame(make(columns))
    assert schema.is_plain
    assert schema.feature_names == list(columns)
    np.testing.assert_array_equal(matrix, np.array(list(columns.values()), float).T)


@LIBRARIES
def test_float32_stays_float32(make):
    assert encode_training_frame(make({"a": np.arange(3, dtype=np.float32)}))[1].dtype == np.float32


def test_a_float_frame_is_not_copied_and_may_have_integer_names():
    array = np.random.default_rng(0).normal(size=(5, 3))
    frame = pd.DataFrame(array, copy=False)
    schema, matrix = encode_training_frame(frame)
    assert np.shares_memory(matrix, array)
    np.testing.assert_array_equal(schema.encode(frame[[2, 0, 1]]), array)


@LIBRARIES
def test_every_library_gives_the_same_features(make):
    columns = {
        "size": [1.0, None, 5.0],
        "city": ["Oslo", "Bern", None],
        "new": [True, None, False],
        "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 5), None],
    }
    assert features(*encode_training_frame(make(columns))) == {
        "size": [1, 3, 5],
        "new": [1, 0.5, 0],
        "size is missing": [0, 1, 0],
        "new is missing": [0, 1, 0],
        "city=Bern": [0, 1, 0],
        "city=Oslo": [1, 0, 0],
        "city is missing": [0, 0, 1],
        "day (days)": [-2, 2, 0],
        "day is missing": [0, 0, 1],
    }


def test_the_types_that_only_pandas_has():
    frame = pd.DataFrame(
        {
            "nullable": pd.array([1, None, 3], "Int64"),
            "mixed": [1, "2.5", None],
            "grade": pd.Categorical([3, 1, 3]),
            "band": pd.cut([1, 9, 9], [0, 5, 10]),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "wait": pd.to_timedelta([1, 2, 3], "min"),
            "money": [Decimal("1.5"), Decimal("2"), Decimal("3")],
            "rare": pd.arrays.SparseArray([0, 0, 1.0], fill_value=0),
            "zoned": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
            "tags": [["a"], ["a"], ["b"]],
        }
    )
    before = frame.copy()
    found = features(*encode_training_frame(frame))
    assert found["nullable"] == [1, 2, 3]
    assert found["mixed"] == [1, 2.5, 1.75]
    assert found["grade=3"] == [1, 0, 1]
    assert found["band=(0, 5]"] == [1, 0, 0]
    assert np.diff(found["month (days)"]) == pytest.approx([31, 29])
    assert found["wait"] == [60, 120, 180]
    assert found["money"] == [1.5, 2, 3]
    assert found["rare"] == [0, 0, 1]
    assert found["zoned (days)"] == [-1, 0, 1]
    pd.testing.assert_frame_equal(frame, before)


def test_the_types_that_only_polars_has():
    frame = pl.DataFrame(
        {
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Enum(["a", "b", "unused"])),
            "big": pl.Series([1, 2, 3], dtype=pl.Int128),
            "at": [dt.time(6), dt.time(12), dt.time(18)],
        }
    )
    expected = {"big": [1, 2, 3], "kind=a": [1, 0, 1], "kind=b": [0, 1, 0], "at (days)": [-0.25, 0, 0.25]}
    assert features(*encode_training_frame(frame)) == expected


class TestPredictTime:
    @pytest.fixture
    def schema(self):
        frame = pd.DataFrame({"Lot Size": [1.0, 3.0, 2.0], "city": ["Oslo", "Bern", "7"], "unused": [None] * 3})
        return encode_training_frame(frame)[0]

    def test_columns_match_by_name_and_extra_ones_are_ignored(self, schema):
        frame = pl.DataFrame({"other": ["x"], "CITY": [" oslo"], "lot_size": ["4"]})
        expected = {"Lot Size": [4], "city=7": [0], "city=Bern": [0], "city=Oslo": [1]}
        assert features(schema, schema.encode(frame)) == expected

    def test_a_missing_column_is_named(self, schema):
        with pytest.raises(InputError, match="lacks the column 'city'"):
            schema.encode(pd.DataFrame({"Lot Size": [1.0]}))

    def test_one_column_never_stands_in_for_another(self):
        schema, _ = encode_training_frame(pd.DataFrame({"x": [1.0], "X": [2.0]}))
        with pytest.raises(InputError, match="lacks the column 'X'"):
            schema.encode(pd.DataFrame({"x": [1.0]}))

    @pytest.mark.parametrize("city", ["Rome", "", None, np.nan])
    def test_unseen_levels_contribute_nothing_and_gaps_take_the_mean(self, schema, city):
        assert schema.encode(pd.DataFrame({"Lot Size": [None], "city": [city]})).tolist() == [[2, 0, 0, 0]]

    def test_a_level_may_arrive_as_a_number(self, schema):
        assert schema.encode(pd.DataFrame({"Lot Size": [1], "city": [7.0]})).tolist() == [[1, 1, 0, 0]]

    def test_a_word_among_numbers_is_refused(self, schema):
        with pytest.raises(InputError, match="Row 12 of column 'Lot Size' has 'big'"):
            schema.encode(pa.table({"Lot Size": ["1", "big"], "city": ["a", "b"]}), rows=11)

    def test_no_rows_give_no_rows(self, schema):
        assert schema.encode(pd.DataFrame({"Lot Size": [], "city": []})).shape == (0, 4)


@LIBRARIES
def test_infinity_is_refused_with_its_place(make):
    bad = make({"a": [1.0, 2.0], "b": [1.0, -np.inf]})
    with pytest.raises(InputError, match="Row 2 of column 'b' is infinite"):
        encode_training_frame(bad)
    with pytest.raises(InputError, match="Row 2 of column 'b' is infinite"):
        encode_training_frame(make({"a": [1.0], "b": [1.0]}))[0].encode(bad)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", " 2 ", "+3e2"], [1234.5, 2, 300]),
        (["1.234,5", "2,25", "1\xa0000"], [1234.5, 2.25, 1000]),
        (["(1.5)", "2-", "−3"], [-1.5, -2, -3]),
        (["$1,200", "-$5", "7"], [1200, -5, 7]),
        (["5 kg", "7.5kg", "１２ kg"], [5, 7.5, 12]),
        (["12%", "1.5 %", "0%"], [12, 1.5, 0]),
        (["1", "unknown", "3", "#DIV/0!", "-", "?"], [1, 2, 3, 2, 2, 2]),
        (["TRUE", "false", "True"], [1, 0, 1]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert fit({"x": cells})["x"] == numbers


@pytest.mark.parametrize("rows", [3, 30, 3000])
@pytest.mark.parametrize("stray", ["about 12", "12a", "1,5", "O.5"])
def test_one_stray_cell_never_turns_numbers_into_levels(rows, stray):
    cells = [f"{row % 5}.5" for row in range(rows)]
    cells[1] = stray
    with pytest.raises(InputError, match=rf"'x' holds numbers, but row 2 has '{stray}'.*--column-type 'x=number'"):
        fit({"x": cells})
    assert fit({"x": cells}, column_types={"X": "number"})["x is missing"][:3] == [0, 1, 0]


def test_mixed_units_are_refused():
    with pytest.raises(InputError, match="mixes the units 'g', 'kg'"):
        fit({"x": [f"{n} {('g', 'kg', 't')[n % 3]}" for n in range(40)]})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("children", ["0", "1", "2", "3+"]),
        ("network", ["4G", "5G"]),
        ("zip", ["01234", "90210"]),
        ("store_id", [17, 42]),
        ("genotype", ["AA", "Aa", "aa"]),
    ],
)
def test_labels_that_look_like_something_else(name, cells):
    assert list(fit({name: cells * 10, "kind": ["a"] * 10 * len(cells)})) == [f"{name}={cell}" for cell in cells]


def test_spellings_of_a_level_are_one_level():
    schema, matrix = encode_training_frame(pa.table({"c": ["Köln", "Köln", "KÖLN.", "Ko\u0308ln ", "Bonn"]}))
    assert features(schema, matrix) == {"c=Bonn": [0, 0, 0, 0, 1], "c=Köln": [1, 1, 1, 1, 0]}
    assert "'KÖLN.'" in schema.notes[0]
    assert list(fit({"x": [1, 5, 2], "constant": ["Bonn", "BONN", "Bonn"]})) == ["x"]


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "%Y-%m-%d %H:%M",
            "%Y-%m-%dT%H:%M:%S.000Z",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
        ),
        *(
            "%d.%m.%Y %H:%M:%S",
            "%d %b %Y %H:%M",
            "%B %d, %Y %H:%M",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%d-%b-%y %H:%M",
        ),
    ],
)
def test_dates_as_people_write_them(pattern):
    moments = pd.date_range("1999-11-20", periods=200, freq="1687min")
    found = fit({"t": list(moments.strftime(pattern))})
    assert found["t (days)"] == pytest.approx(((moments - moments.mean()) / pd.Timedelta(days=1)).tolist())
    assert found["t=March"] == (moments.month == 3).tolist()
    assert found["t=Sunday"] == (moments.day_of_week == 6).tolist()
    assert found["t=12h"] == (moments.hour == 12).tolist()


def test_offsets_give_the_same_instant():
    cells = ["2024-03-01T12:00:00Z", "2024-03-01 17:30+05:30", "2024-03-01T07:00:00-0500", "2024-03-01 12:00"]
    assert fit({"t": cells}) == {"t (days)": [0, 0, 0, 0]}


def test_ambiguous_dates_need_an_order_and_keep_it():
    table = pa.table({"t": ["01/02/2024", "03/02/2024"]})
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-order"):
        encode_training_frame(table)
    schema, _ = encode_training_frame(table, column_types={"t": "date-day-first"})
    assert schema.encode(pa.table({"t": ["05/02/2024"]})).tolist() == [[3]]
    assert fit({"t": table["t"], "u": ["25/02/2024"] * 2})["t (days)"] == [-1, 1]
    with pytest.raises(InputError, match="--date-order"):
        encode_training_frame(pa.table({"t": ["2024-01-01"]}))[0].encode(table)


def test_an_impossible_date_is_refused():
    with pytest.raises(InputError, match="holds dates, but row 3 has '2023-02-29'"):
        fit({"t": ["2023-02-27", "2023-02-28", "2023-02-29"]})


def test_text_gives_the_words_of_each_row():
    rng = np.random.default_rng(0)
    words = rng.choice([f"w{n}é" for n in range(60)], (150, 6))
    cells = [f"{', '.join(row).upper()}!" for row in words] + [None]
    schema, matrix = encode_training_frame(pd.DataFrame({"note": cells}))
    expected = {f"note has {word}": [*(words == word).any(1), False] for word in np.unique(words)}
    assert features(schema, matrix) == expected | {"note is missing": [0] * 150 + [1]}
    assert matrix.has_canonical_format
    for blank in ("", None, np.nan):
        assert schema.encode(pd.DataFrame({"note": [blank]})).indices.tolist() == [60]
    assert len(encode_training_frame(pd.DataFrame({"note": cells}), penalised=False)[0].feature_names) <= 8


def test_scripts_without_spaces_split_into_characters():
    assert fit({"t": ["好吃 £5", "不好"]}, column_types={"t": "text"}) == {
        "t has 5": [1, 0],
        "t has £": [1, 0],
        "t has 不": [0, 1],
        "t has 吃": [1, 0],
        "t has 好": [1, 1],
    }


def test_identifiers_are_left_out_and_reported():
    order = np.random.default_rng(0).permutation(50)
    table = pa.table(
        {
            "Nr": order + 1,
            "CUSTOMERID": order * 7,
            "token": [f"k{n}z" for n in order],
            "card": [str(10**19 + n) for n in range(50)],
            "paid": order * 3,
            "day": order,
        }
    )
    schema, _ = encode_training_frame(table)
    assert schema.feature_names == ["paid", "day"]
    assert schema.notes == ("Left out as identifiers: 'Nr', 'CUSTOMERID', 'token', 'card'.",)
    assert "Nr" in fit(table, column_types={"nr": "number"})
    assert list(fit(table.select(["Nr", "paid"]), from_file=True)) == ["paid"]


def test_many_levels_are_sparse_and_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 150)
    cells = [f"level{n}" for n in range(200) for _ in range(n + 1)]
    schema, matrix = encode_training_frame(pa.table({"c": cells}))
    assert sparse.issparse(matrix)
    assert set(schema.feature_names) == {f"c=level{n}" for n in range(50, 200)}
    assert matrix.sum() == sum(range(51, 201))


def test_drop_and_types_take_names_or_positions():
    columns = {"A": [1, 2], "b": [1, 2], "c": [5, 6]}
    assert list(fit(columns, drop=["a"], column_types={1: "category"})) == ["c", "b=1", "b=2"]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"size": [1]}), {"drop": ["sise"]}, "Did you mean 'size'"),
        (pd.DataFrame({"a": [1]}), {"column_types": {"a": "float"}}, "The types are 'number'"),
        (pd.DataFrame({"a": ["x"]}), {"column_types": {"a": "number"}}, "none of its cells is a number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "same name: 'a'"),
        (pd.DataFrame({"a": []}), {}, "no rows"),
        (pd.DataFrame({"a": [None]}), {}, "No column is left.*empty: 'a'"),
        (pd.DataFrame({"a": [1j]}), {}, "complex"),
        (pd.DataFrame(np.zeros((1, limits.MAX_COLUMNS + 1))), {}, "limit is 100,000"),
    ],
)
def test_bad_requests_are_explained(frame, options, message):
    with pytest.raises(InputError, match=message):
        encode_training_frame(frame, **options)


# Model files hold this. Never edit it to suit a change in the code.
VERSION_1 = {
    "version": 1,
    "inputs": ["id", "price", "city", "note", "sold"],
    "numbers": ["price"],
    "fills": [2.5],
    "with_gaps": ["price"],
    "spellings": {"price": {"decimal": ",", "unit": "€", "lenient": False}},
    "columns": [
        {"type": "category", "name": "city", "levels": ["Bern", "Oslo"], "has_gaps": False},
        {"type": "text", "name": "note", "words": ["big", "old"], "has_gaps": True},
        {
            "type": "date",
            "name": "sold",
            "origin": 86400.0,
            "calendar": ["January", "Monday"],
            "has_gaps": False,
            "order": "day-first",
            "lenient": False,
        },
    ],
    "notes": ["Left out as identifiers: 'id'."],
}


def test_the_first_format_keeps_its_meaning():
    schema = Schema.from_json(VERSION_1)
    rows = {
        "price": ["1,5 €", ""],
        "city": ["oslo", "Rome"],
        "note": ["Old, old", ""],
        "sold": ["05/01/1970", ""],
    }
    expected = [[1.5, 0, 0, 1, 0, 1, 0, 3, 1, 1], [2.5, 1, 0, 0, 0, 0, 1, 0, 0, 0]]
    assert schema.encode(pa.table(rows)).tolist() == expected
    assert json.loads(json.dumps(schema.to_json())) == VERSION_1
    assert pickle.loads(pickle.dumps(schema)) == schema


def damaged(value):
    """Copies of a JSON value with one part missing or replaced."""
    yield from (None, True, float("nan"), 10**400, "\ud800", [[]], {"x": 1})
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from (value | {key: other} for other in damaged(inner))
    elif isinstance(value, list):
        yield from ([], value * 2)
        for place, inner in enumerate(value):
            yield from ([*value[:place], other, *value[place + 1 :]] for other in damaged(inner))


def test_a_damaged_schema_is_refused_or_still_consistent():
    rows = pa.table({"price": [1.0], "city": ["x"], "note": ["big"], "sold": ["2020-01-01"]})
    refused = 0
    for saved in damaged(VERSION_1):
        try:
            schema = Schema.from_json(saved)
        except InputError:
            refused += 1
            continue
        matrix = schema.encode(rows)
        assert matrix.shape == (1, len(schema.feature_names))
        assert np.isfinite(matrix).all()
    assert refused > 250


@pytest.mark.parametrize(("rows", "declared", "expected"), [(160, {}, 8), (159, {}, 0), (60, {"x0": "number"}, 1)])
def test_many_gap_indicators_need_enough_rows(rows, declared, expected):
    columns = {f"x{n}": [None, *np.linspace(0, 1, rows - 1)] for n in range(7)}
    found = fit(columns | {"kind": [None, *("ab"[n % 2] for n in range(rows - 1))]}, column_types=declared)
    assert sum(name.endswith("is missing") for name in found) == expected
    assert (found["x6"][0], found["kind=a"][0], found["kind=b"][0]) == (pytest.approx(0.5), 0, 0)


@pytest.mark.parametrize("cells", [[1, 1, 1, None], ["1", "1", "1", ""], [2, 5, None, None, None]])
def test_tick_boxes_and_sparse_counts_always_keep_their_gap_indicators(cells):
    found = fit({f"x{n}": cells * 10 for n in range(8)})
    assert sum(name.endswith("is missing") for name in found) == 8
