import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.special import expit

from schuss import InputError
from schuss.demos import DEMOS, run_demo
from schuss.demos.logistic import stand_in

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demos():
    return {name: run_demo(name) for name in DEMOS}


def test_regression(demos):
    facts = demos["regression"].facts
    assert facts["exact"] == pytest.approx((-1.62836365, 42.85335573), abs=1e-8)
    assert (round(facts["mse"], 2), round(facts["mse"] ** 0.5, 2)) == (456.69, 21.37)
    assert facts["gradient"] < 1e-12
    assert facts["eigenvalues"] == pytest.approx((0.94911201, 1.07029161), abs=1e-8)
    assert facts["rate 0.1"] == pytest.approx((-1.20486527, 41.10361152), abs=1e-8)
    assert facts["rate 1/L"] == pytest.approx(facts["exact"], abs=1e-12)


def test_logistic_matches_a_plain_loop(demos):
    demo, ((X, y), (X_test, y_test)) = demos["logistic"], stand_in()
    assert (X.shape, X_test.shape, set(y)) == ((10_000, 100), (100_000, 100), {-1, 1})
    w, b = np.zeros(100), 0.0
    for rows, labels in zip(np.split(X, 1000), np.split(y, 1000), strict=True):
        pull = labels * expit(-labels * (rows @ w + b))
        w, b = w + pull @ rows / 10, b + pull.mean()
    assert demo.facts["accuracy"] == np.mean((expit(X_test @ w + b) > 0.5) == (y_test > 0))
    assert demo.facts["records"] == 101 and "stand-in" in demo.lines[0]
    late = demo.facts["late_loss"]
    assert late["batch_size=1"] > late["batch_size=5"] > late["batch_size=100"]
    for size in (1, 10):
        cycled, sampled = (late[f"batch_size={size}, sampling={way}"] for way in ("cycle", "sample"))
        assert sampled == pytest.approx(cycled, rel=0.2)


def test_logistic_reads_a_matlab_file(tmp_path):
    (X, y), _ = stand_in()
    path, train = tmp_path / "data.mat", {"Xtrain": X[:300], "ytrain": y[:300, None] * 1.0}
    savemat(path, train | {"Xtest": X[300:500], "ytest": y[300:500, None] * 1.0})
    demo = run_demo("logistic", path)
    assert "300 training and 200 test rows" in demo.lines[0] and "stand-in" not in str(demo)
    savemat(path, train | {"Xtest": X[300:500]})
    with pytest.raises(InputError, match="ytest"):
        run_demo("logistic", path)


def test_iris(demos):
    facts = demos["iris"].facts
    assert facts["setosa_per_batch"] == 4 and len(facts["train"]) == 101
    assert np.round([facts["train"][0], facts["train"][-1], facts["test"][-1]], 3).tolist() == [
        0.333,
        0.992,
        1,
    ]
    np.testing.assert_allclose(facts["brier_loss"], 1 / 3)
    assert facts["first_coef"].tolist() == [0.05837806, 0.91017305, 0.71097702, 0.91990355]


def test_the_page_quotes_the_demos_and_shows_their_pictures(demos):
    page = (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
    printed = {line for demo in demos.values() for line in demo.lines}
    quoted = [line for block in page.split("```text\n")[1:] for line in block.split("```")[0].splitlines()]
    assert quoted and set(quoted) <= printed
    for picture in (f"images/{name}-{figure}.png" for name, demo in demos.items() for figure in demo.figures):
        assert picture in page and (ROOT / "docs" / picture).is_file()


@pytest.mark.parametrize("name", DEMOS)
def test_each_script_prints_its_demo_and_saves_the_pictures(name, demos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    monkeypatch.setattr(f"schuss.demos.{name}.run", lambda *_: demos[name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert demos[name].lines[-1] in capsys.readouterr().out
    assert len(list(tmp_path.glob("pictures/*.png"))) == len(demos[name].figures)
