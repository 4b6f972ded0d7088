import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from schuss import LinearRegressor, load
from schuss.report import scores


@pytest.fixture
def later(houses, tmp_path):
    return pd.read_csv(tmp_path / "later.csv")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", lambda path: pd.read_csv(path, dtype={"id": str})),
        ("out.tsv.gz", lambda path: pd.read_csv(path, sep="\t", dtype={"id": str})),
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", lambda path: pd.DataFrame(map(json.loads, Path(path).read_text().splitlines()))),
    ],
)
def test_one_row_out_for_each_row_in(schuss, later, name, read):
    later = later.assign(id=[f"{row:04}" for row in range(100)], size=later["size"].mask(later.index == 5))
    later[["town", "id", "price", "size"]].to_csv("new.csv", index=False)
    schuss("fit houses.csv -t sold -o m")
    assert schuss(f"predict m new.csv --keep id -o {name}").out == ""
    written, model = read(name), load("m")
    assert list(written) == ["id", "prediction", "probability_no", "probability_yes"]
    assert list(written["id"]) == list(later["id"])
    assert list(written["prediction"]) == list(model.predict(later))
    np.testing.assert_allclose(written.iloc[:, 2:], model.predict_proba(later))


def test_a_loss_without_probabilities_gives_scores(schuss, later):
    schuss("fit houses.csv -t sold --loss squared-hinge -o m")
    written = [float(row["score"]) for row in schuss("predict m later.csv").rows]
    np.testing.assert_allclose(written, load("m").decision_function(later))


def test_libsvm_files_are_never_shifted_against_each_other(schuss):
    Path("train").write_text("".join(f"{a + 10 * b} 0:{a} 1:{b}\n" for a in range(4) for b in range(4)))
    Path("narrow").write_text("0 0:2\n")
    Path("wide").write_text("0 1:2 7:5\n1:3\n")
    schuss("fit train -o m")
    predicted = [float(row["prediction"]) for row in schuss("predict m narrow wide").rows]
    assert predicted == pytest.approx([2, 20, 30], abs=1e-6)


def test_a_model_from_python_serves_files(schuss):
    X = np.random.default_rng(0).normal(size=(20, 2))
    LinearRegressor().fit(X, X @ [[1, 2], [10, 20]]).save("m")
    Path("rows.svm").write_text("0 2:1\n")
    (row,) = schuss("predict m rows.svm").rows
    assert [float(row["prediction_0"]), float(row["prediction_1"])] == pytest.approx([10, 20])


@pytest.mark.parametrize("target", ["sold", "town"])
def test_class_scores_match_scikit_learn(schuss, houses, later, target):
    weight = np.arange(100) % 3
    later.assign(w=weight).to_csv("weighted.csv", index=False)
    schuss(f"fit houses.csv -t {target} -o m")
    scored, model, y = schuss("evaluate m weighted.csv --weight w --json").json, load("m"), later[target]
    labels, probabilities = model.predict(later), model.predict_proba(later)
    expected = {
        "accuracy": metrics.accuracy_score(y, labels, sample_weight=weight),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, sample_weight=weight),
        "log_loss": metrics.log_loss(y, probabilities, sample_weight=weight),
        "brier": metrics.brier_score_loss(y, probabilities, sample_weight=weight),
    }
    if target == "sold":
        expected["roc_auc"] = metrics.roc_auc_score(y, probabilities[:, 1], sample_weight=weight)
    assert scored["scores"] == pytest.approx(expected)
    shares = np.tile(houses[target].value_counts(normalize=True).sort_index(), (100, 1))
    assert scored["baseline"]["log_loss"] == pytest.approx(metrics.log_loss(y, shares, sample_weight=weight))


def test_scores_do_not_depend_on_batches(schuss, houses, later, monkeypatch):
    monkeypatch.setattr(scores, "SAMPLE_ROWS", 40)
    schuss("fit houses.csv -t price -o m")
    model, y = load("m"), later["price"].to_numpy()
    predicted, card = model.predict(later), scores.Scorecard(model.model_)
    for rows in np.array_split(np.argsort(y), 7):
        card.add(y[rows, None], predicted[rows, None])
    assert card.summary()["scores"] == pytest.approx(
        {
            "r2": metrics.r2_score(y, predicted),
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "mae": metrics.mean_absolute_error(y, predicted),
        }
    )
    assert card.summary()["baseline"]["mae"] == pytest.approx(abs(y - houses["price"].mean()).mean())
    assert 10 < len(card.sample().weight) <= 40


def test_a_failed_prediction_leaves_the_old_file(schuss, later):
    schuss("fit houses.csv -t price -o m")
    later.drop(columns="town").to_csv("short.csv", index=False)
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    schuss("predict m later.csv short.csv -o out.csv", fails="'town'")
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("old", before)


def test_bad_models(schuss, houses):
    schuss("predict absent later.csv", fails="absent: No such file")
    schuss("evaluate houses.csv later.csv", fails="not a schuss model")
