import io
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.linear_model import PoissonRegressor

from schuss import GD, SAGA, SGD, LinearClassifier, LinearRegressor, load
from schuss.cli import fitting
from schuss.cli.options import Descent, ModelOptions
from schuss.model.settings import Settings


def test_the_saved_model_is_the_python_fit_on_all_rows(schuss, houses):
    found = schuss("fit houses.csv --target sold -o m --json").json
    expected = LinearClassifier().fit(houses.drop(columns="sold"), houses["sold"])
    np.testing.assert_allclose(load("m").predict_proba(houses), expected.predict_proba(houses), atol=1e-6)
    assert (found["task"], found["classes"], found["rows"]) == ("classification", ["no", "yes"], 300)
    assert found["converged"]
    assert 40 < found["test"]["rows"] < 80


def test_the_summary_says_what_was_done(schuss, houses):
    houses.assign(price=houses["price"].mask(houses.index < 3)).to_csv("gaps.csv", index=False)
    outcome = schuss("fit gaps.csv -t PRICE --drop sold --test later.csv --coefficients")
    for words in ("297 rows", "3 rows without a target", "Regression of 'price'", "Converged", "std error"):
        assert words in outcome.out
    assert "Scores on 100 rows of later.csv" in outcome.out
    assert outcome.out.split("Largest effects")[1].splitlines()[2].startswith("size")
    assert "not saved" in outcome.err


def test_held_out_rows_are_not_fitted(schuss):
    """With more columns than rows, any fit that saw a row of this noise would predict it exactly."""
    rng = np.random.default_rng(0)
    np.savez("noise.npz", X=rng.normal(size=(60, 80)), y=rng.normal(size=60))
    assert schuss("fit noise.npz --json").json["test"]["scores"]["r2"] < 0.2


def test_classes_of_one_row_do_not_spoil_the_scores(schuss):
    labels = [f"a{row}" for row in range(20)] + ["low", "up"] * 100
    pd.DataFrame({"x": [0] * 20 + [-1, 1] * 100, "y": labels}).to_csv("rare.csv", index=False)
    outcome = schuss("fit rare.csv -t y --json")
    assert "classes that were not fitted" in outcome.err
    assert outcome.json["test"]["scores"]["accuracy"] == 1


def test_a_tiny_file_fits_without_held_out_scores(schuss):
    Path("tiny.svm").write_text("1 1:1\n-1 1:2\n1 1:0.5\n")
    outcome = schuss("fit tiny.svm --json")
    assert outcome.json["test"] is None
    assert "no held-out scores" in outcome.err


def test_a_stray_huge_index_is_refused_before_it_costs_gigabytes(schuss):
    Path("wide.svm").write_text("1 99999999:1\n-1 1:2\n")
    schuss("fit wide.svm", fails="99,999,999 columns but only 2 values")


def test_every_setting_is_an_option():
    elsewhere = {"drop", "column_types", "warm_start", "verbose"}
    assert {f.name for f in fields(Settings)} - elsewhere == {f.name for f in fields(ModelOptions)}
    of_solvers = {f.name for solver in (GD, SGD, SAGA) for f in fields(solver)}
    assert of_solvers | {"average_from"} == {f.name for f in fields(Descent)}


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        (
            "--alpha 0.1 --l1-ratio 0.5 --penalty-scale none",
            {"alpha": 0.1, "l1_ratio": 0.5, "penalty_scale": None},
        ),
        ("--class-weight yes=5 --no-fit-intercept", {"class_weight": {"yes": 5}, "fit_intercept": False}),
        ("--alphas 0.1,0.01 --cv 3", {"alpha": "cv", "alphas": [0.1, 0.01], "cv": 3}),
        ("--max-steps 7 --rule adam", {"solver": GD(max_steps=7, rule="adam")}),
        (
            "--batch-size 12 --max-epochs 2 --average --random-state 3",
            {"solver": SGD(batch_size=12, max_epochs=2, average=True), "random_state": 3},
        ),
    ],
)
def test_options_mean_what_they_mean_in_python(schuss, houses, options, parameters):
    schuss(f"fit houses.csv -t sold --holdout 0 -o m {options}")
    expected = LinearClassifier(**parameters).fit(houses.drop(columns="sold"), houses["sold"])
    np.testing.assert_allclose(load("m").coef_, expected.coef_, rtol=1e-6, atol=1e-12)


def test_starting_points(schuss, houses):
    houses[["size", "price"]].to_csv("line.csv", index=False)
    step = "fit line.csv -t price --learning-rate 1e-5 --holdout 0"
    schuss(f"{step} --max-steps 1 --coef-init 900 --intercept-init 5 -o first")
    schuss(f"{step} --max-steps 1 --warm-start first -o second")
    expected = LinearRegressor(solver=GD(learning_rate=1e-5, max_steps=2))
    expected.fit(houses[["size"]], houses["price"], coef_init=[900], intercept_init=5)
    np.testing.assert_allclose(load("second").coef_, expected.coef_)


def test_exposure_and_weights_match_scikit_learn(schuss):
    rng = np.random.default_rng(0)
    age, years, copies = rng.normal(size=200), rng.uniform(0.5, 5, 200), rng.integers(1, 4, 200)
    claims = rng.poisson(years * np.exp(0.5 * age))
    table = pd.DataFrame({"age": age, "years": years, "copies": copies, "claims": claims})
    table.to_csv("claims.csv", index=False)
    schuss("fit claims.csv -t claims --loss poisson --exposure years --weight copies --tol 1e-12 -o m")
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(age[:, None], claims / years, years * copies)
    predicted = [float(row["prediction"]) for row in schuss("predict m claims.csv").rows]
    np.testing.assert_allclose(predicted, peer.predict(age[:, None]) * years, rtol=1e-5)
    constant = years * np.average(claims / years, weights=years * copies)
    baseline = schuss("evaluate m claims.csv --json").json["baseline"]
    assert baseline["mae"] == pytest.approx(np.average(abs(claims - constant), weights=copies))
    table.drop(columns="years").to_csv("bare.csv", index=False)
    schuss("predict m bare.csv", fails="years")


def test_standard_input_globs_and_a_small_memory_agree(schuss, houses, monkeypatch):
    houses[:100].to_csv("part-1.csv.gz", index=False)
    houses[100:].to_csv("part-2.csv.gz", index=False)
    expected = schuss("fit houses.csv -t price --json").json
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("houses.csv").read_bytes())))
    for data in ("-", "part-*.csv.gz --memory 64MB --checkpoint resume"):
        found = schuss(f"fit {data} -t price --json").json
        assert found["test"]["scores"] == pytest.approx(expected["test"]["scores"])


def test_a_matlab_file_brings_its_own_test_rows(schuss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(130, 3))
    y = np.sign(X[:, :1] + rng.normal(size=(130, 1)))
    savemat("d.mat", {"Xtrain": X[:100], "ytrain": y[:100], "Xtest": X[100:], "ytest": y[100:]})
    found = schuss("fit d.mat -o m --json").json
    expected = LinearClassifier().fit(X[:100], y[:100, 0])
    assert (found["rows"], found["test"]["rows"]) == (100, 30)
    assert found["test"]["scores"]["accuracy"] == pytest.approx(expected.score(X[100:], y[100:, 0]))
    assert [int(row["prediction"]) for row in schuss("predict m d.mat").rows] == list(expected.predict(X[100:]))
    schuss("fit d.mat --weight w", fails="no variable w beside X, or wtrain")
    np.savez("contest.npz", Xtrain=X[:100], ytrain=y[:100], Xtest=X[100:])
    assert schuss("fit contest.npz --json").json["test"]["source"] is None


def test_a9a(schuss, shared_data):
    schuss("fit -o m", shared_data / "libsvm/a9a.gz")
    scored = schuss("evaluate m --json", shared_data / "libsvm/a9a.t.gz").json
    assert scored["scores"]["accuracy"] == pytest.approx(0.85, abs=0.003)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--target"),
        ("-t prize", "Did you mean 'price'"),
        ("-t price --loss logistic", "--loss must be one of"),
        ("-t price --task ranking", "--task must be"),
        ("-t price --task regression --loss hinge", "for regression"),
        ("-t price --l1-ratio 2", "--l1-ratio must be from 0 to 1"),
        ("-t price --alpha lots", "--alpha must be"),
        ("-t price --alpha 1 --cv 3", "belong to --alpha cv"),
        ("-t price --quantile 0.9", "--quantile needs --loss quantile"),
        ("-t price --exposure size", "--exposure needs --loss poisson"),
        ("-t price --solver newton", "--solver must be"),
        ("-t price --solver gd --batch-size 5", "--batch-size needs --solver sgd"),
        ("-t price --batch-size 0", "--batch-size must be"),
        ("-t price --learning-rate 5", "rate"),
        ("-t price --class-weight balanced", "the task is regression"),
        ("-t sold --class-weight maybe=2", "The labels are 'no', 'yes'"),
        ("-t price --column-type town", "COLUMN=TYPE"),
        ("-t price --holdout 1", "--holdout must be"),
        ("-t price --test absent.csv", "no file absent.csv"),
        ("-t price --report nowhere/r.html", "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(schuss, houses, options, words):
    schuss(f"fit houses.csv -o m {options}", fails=words)
    assert sorted(path.name for path in Path().iterdir()) == ["houses.csv", "later.csv"]


def test_a_bad_test_file_does_not_cost_the_fit(schuss, houses):
    houses.assign(sold="maybe").to_csv("odd.csv", index=False)
    assert "saved in m" in schuss("fit houses.csv -t sold --test odd.csv -o m", fails="'maybe'").err
    assert load("m").converged_


@pytest.mark.parametrize("options", ["", "--loss huber", "--alpha cv", "--solver sgd --max-epochs 2"])
def test_held_out_targets_never_reach_the_fit_that_is_scored_on_them(schuss, houses, monkeypatch, options):
    models, held = [], []

    class Spy(fitting.Scorecard):
        def add(self, y, *others):
            models.append(self.model)
            held.extend(y[:, 0])
            super().add(y, *others)

    monkeypatch.setattr(fitting, "Scorecard", Spy)
    rows = houses.assign(price=houses["price"] + houses.index / 1024)  # Each price then names its row.
    for _ in range(2):
        rows.assign(price=rows["price"].mask(rows["price"].isin(held), -1e6)).to_csv("rows.csv", index=False)
        schuss(f"fit rows.csv -t price {options}")
    assert held[-1] == -1e6
    assert models[0].params.tolist() == models[1].params.tolist()
    assert models[0].baseline.tolist() == models[1].baseline.tolist()
