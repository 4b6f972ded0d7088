import numpy as np
import pyarrow as pa
import pytest

from schuss.errors import InputError
from schuss.tables.names import find_column
from schuss.tables.targets import Target, infer_target, labelled_rows, summarise_target


@pytest.mark.parametrize(
    ("name", "values", "classes"),
    [
        ("y", ["yes", "no", " Yes", "yes", "?"], ("no", "yes")),
        ("y", [1.0, 2.0, 2.0, None], (1, 2)),
        ("y", ["+1", "-1", "1.0"], (-1, 1)),
        ("y", ["TRUE", "false", "true"], (False, True)),
        ("y", [True, False, True], (False, True)),
        ("y", list(range(10)) * 9, tuple(range(10))),
        ("y", ["None", "Mild", "None"], ("Mild", "None")),
        ("y", ["4G", "5G", "4G"], ("4G", "5G")),
        ("y", ["01", "02", "01"], ("01", "02")),
        ("y", ["+", "-", "+"], ("+", "-")),
        ("label", [10, 20, 70] * 5, (10, 20, 70)),
        ("y", [0.5, 1.5, 2.0] * 9, None),
        ("y", [1, 2, 3, 4, 5], None),
        ("y", [3, 4, 5, 6, 7, 8] * 9, None),
        ("y", [0] * 200 + [1] * 30 + [2] * 5 + [3], None),
        ("rating", [1, 2, 3, 4, 5] * 9, None),
        ("y", ["$1,200", "$950", "$3"], None),
        ("y", np.arange(5000.0), None),
    ],
)
def test_the_task_follows_from_the_values(name, values, classes):
    target = infer_target(pa.array(values), name)
    assert repr(target.classes) == repr(classes)


def test_the_task_can_be_stated():
    assert infer_target(pa.array([0, 1, 1]), "y", "regression").task == "regression"
    assert infer_target(pa.array([0.5, 3.0, 9.0]), "y", "classification").classes == (0.5, 3.0, 9.0)


@pytest.mark.parametrize(
    ("values", "task", "message"),
    [
        (["1.5", "2", "oops", "4"], None, "row 3 has 'oops'.*--task classification"),
        (["a", "b"], "regression", "row 1 has 'a'"),
        ([f"k{n}" for n in range(10_001)], None, "more than 10,000"),
        (np.arange(50_000.0), "classification", "more than 10,000"),
        (["a", "a"], None, "at least two"),
        (["", "NA"], None, "no values"),
        ([1.0, np.inf], None, "Row 2 of column 'y' is infinite"),
    ],
)
def test_unusable_targets_are_explained(values, task, message):
    with pytest.raises(InputError, match=message):
        infer_target(pa.array(values), "y", task)


def test_batches_of_one_class_each_merge():
    parts = [summarise_target(pa.array(values), "y") for values in ([0.0] * 5, ["1"] * 5, [None])]
    assert parts[0].merge(parts[1]).merge(parts[2]).finish().classes == (0, 1)


def test_test_labels_match_the_training_ones():
    target = Target("y", ("<=50K", ">50K"))
    np.testing.assert_array_equal(target.encode(pa.array([" >50K.", "<=50k", "?"])), [1, 0, np.nan])
    assert Target("y", (False, True)).encode(pa.array(["TRUE", "0"])).tolist() == [1, 0]
    assert Target("y", (-1, 1)).encode(pa.array(["+1", "-1.0"])).tolist() == [1, 0]
    assert Target("y", ("1", "x")).encode(pa.array([1.0])).tolist() == [0]
    with pytest.raises(InputError, match="Row 2 of column 'y' has the label 'rich'"):
        target.encode(pa.array([">50K", "rich"]))


def test_rows_without_a_target_are_dropped_and_counted():
    table = pa.table({"x": [1, 2, 3], "y": ["a", "", "b"], "w": ["2", "", "0.5"]})
    found = labelled_rows(table, Target("y", ("a", "b")), weight="w", rows=11)
    assert found.features.to_pydict() == {"x": [1, 3]}
    assert (found.y.tolist(), found.weight.tolist(), found.rows.tolist()) == ([0, 1], [2, 0.5], [11, 13])
    assert found.unlabelled == 1


@pytest.mark.parametrize(("cell", "message"), [("", "is empty"), ("-1", "has a negative"), ("x", "has 'x'")])
def test_a_bad_weight_is_named_by_its_row_in_the_file(cell, message):
    table = pa.table({"y": [None, 1.0, 2.0], "w": ["1", "1", cell]})
    with pytest.raises(InputError, match=f"Row 3 of column 'w' {message}"):
        labelled_rows(table, Target("y"), weight="w")


def test_columns_are_found_by_name_before_position():
    names = ["Sale Price", "0", "x", "X"]
    found = [find_column(names, wanted) for wanted in ("sale_price", "0", "X", "2", -1)]
    assert found == ["Sale Price", "0", "X", "x", "X"]
    with pytest.raises(InputError, match="Positions run from 0 to 3"):
        find_column(names, "4")
