"""Public data sets, read with no option, against pandas and a scikit-learn pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from schuss import LinearClassifier, LinearRegressor
from schuss.tables.names import find_column
from schuss.tables.reader import open_table
from schuss.tables.schema import encode_training_frame
from schuss.tables.targets import infer_target, labelled_rows


@pytest.mark.parametrize(
    ("path", "shape", "target", "classes", "unused"),
    [
        ("tables/adult.data.gz", (32561, 15), -1, 2, []),
        ("tables/ames.csv.gz", (2930, 82), "price", 0, ["Order", "PID"]),
        ("tables/avazu_sample.csv", (100, 24), "click", 2, ["id", "device_ip"]),
        ("tables/bank-additional-full.csv.gz", (41188, 21), "y", 2, []),
        ("tables/bike_day.csv", (731, 16), "cnt", 0, ["instant"]),
        ("tables/criteo_sample.csv", (200, 40), "label", 2, []),
        ("tables/dataCar.csv.gz", (67856, 11), "numclaims", 0, ["X_OBSTAT_"]),
        ("tables/higgs_sample.test.tsv", (500, 29), 0, 2, []),
        ("tables/penguins-raw.csv", (344, 17), "species", 3, ["Region", "Stage"]),
        ("tables/titanic_train.csv", (891, 12), "survived", 2, ["PassengerId"]),
        ("tables/winequality-red.csv", (1599, 12), "quality", 0, []),
        ("multiclass/mnist_5k.csv.gz", (5000, 785), -1, 10, []),
        ("multiclass/pendigits.csv.gz", (10992, 18), "class", 10, ["unnamed0"]),
        ("text/SMSSpamCollection.gz", (5574, 2), 0, 2, []),
    ],
)
def test_shape_task_and_identifiers(shared_data, path, shape, target, classes, unused):
    source = open_table(shared_data / path)
    table, name = source.read().table, find_column(source.names, target)
    found = infer_target(table[name], name)
    schema, _ = encode_training_frame(labelled_rows(table, found).features, from_file=True)
    assert (table.shape, len(found.classes or ())) == (shape, classes)
    assert [column for column, kind in schema.types.items() if kind == "unused"] == unused


def test_adult_test_labels_match_the_training_ones(shared_data):
    training = open_table(shared_data / "tables/adult.data.gz")
    target = infer_target(training.read().table["column14"], "column14")
    test = open_table(shared_data / "tables/adult.test.gz", like=training.precedent("column14"))
    expected = pd.read_csv(shared_data / "tables/adult.test.gz", header=None)[14] == " >50K."
    np.testing.assert_array_equal(labelled_rows(test.read().table, target).y, expected)


@pytest.mark.parametrize(
    ("path", "target", "ours", "theirs"),
    [
        ("titanic_train.csv", "Survived", LinearClassifier(), LogisticRegression()),
        ("ames.csv.gz", "price", LinearRegressor(), LinearRegression()),
    ],
)
def test_a_raw_frame_scores_as_well_as_a_pipeline(shared_data, path, target, ours, theirs):
    frame = pd.read_csv(shared_data / "tables" / path)
    y, numbers = frame.pop(target), list(frame.select_dtypes("number"))
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    folds = KFold(3, shuffle=True, random_state=0)
    reference = cross_val_score(make_pipeline(prepare, theirs), frame, y, cv=folds).mean()
    assert cross_val_score(ours, frame, y, cv=folds).mean() >= 0.99 * reference
