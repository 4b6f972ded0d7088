from pathlib import Path

import pytest

from schuss import SGD, LinearClassifier


def test_each_variant_is_the_fit_that_python_gives(schuss, houses):
    Path("comparison.png").write_text("mine")
    results = schuss("compare houses.csv -t sold --vary batch-size=5,100 --max-epochs 3 --test later.csv --json").json
    for size, result in zip((5, 100), results, strict=True):
        model = LinearClassifier(solver=SGD(batch_size=size, max_epochs=3))
        model.fit(houses.drop(columns="sold"), houses["sold"])
        assert result["variant"] == f"batch_size={size}"
        assert result["objective"] == pytest.approx(model.history_.objective[-1])
        assert result["test"]["accuracy"] > 0.6
    assert Path("comparison.png").read_text() == "mine"
    assert Path("comparison-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_variant_may_diverge(schuss, houses):
    outcome = schuss("compare houses.csv -t price --vary learning-rate=1e-6,10 --max-steps 50 -o c.svg")
    assert ["diverged" in line for line in outcome.out.splitlines()[2:]] == [False, True]


def test_an_unknown_option_is_refused(schuss, houses):
    schuss("compare houses.csv -t price --vary speed=1,2", fails="It can vary alpha")


def test_demos(schuss):
    assert schuss("demo").out.count("converged") == 2
    assert "42.853" in schuss("demo regression -o pictures").out
    assert list(Path("pictures").glob("regression-*.png"))
    schuss("demo roses", fails="no demo 'roses'")
