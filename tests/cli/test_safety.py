"""Inputs survive, users' text stays text, and the process behaves in a shell."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

PROGRAM = [sys.executable, "-m", "schuss"]


@pytest.mark.parametrize(
    "line",
    [
        "fit houses.csv -t price -o houses.csv",
        "fit hou*.csv -t price --report soft",
        "fit houses.csv -t price --checkpoint hard",
        "fit houses.csv -t price --test later.csv -o ./later.csv",
        "fit houses.csv -t price --warm-start m -o m",
        "fit houses.csv -t price -o same --report same",
        "predict m houses.csv -o houses.csv",
        "predict m houses.csv -o m",
        "compare houses.csv -t price --vary alpha=0,1 -o soft.png",
    ],
)
def test_no_output_overwrites_an_input(schuss, houses, line):
    schuss("fit houses.csv -t price -o m --holdout 0")
    Path("soft").symlink_to("houses.csv")
    Path("soft.png").symlink_to("houses.csv")
    Path("hard").hardlink_to("houses.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    schuss(line, fails="Choose another name")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_redirected_streams_count_as_files(schuss, houses, monkeypatch):
    with Path("houses.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        schuss("fit - -t price -o houses.csv", fails="also an input")
    with Path("houses.csv").open("a") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        schuss("fit houses.csv -t price", fails="redirected to an input")


def test_a_pipe_is_not_replaced(schuss, houses):
    os.mkfifo("pipe")
    schuss("fit houses.csv -t price -o pipe", fails="ordinary file")


def test_names_cannot_steer_the_terminal(schuss, houses):
    houses.rename(columns={"size": "[/b]:fire:\x1b[2J"}).to_csv("odd.csv", index=False)
    fitted, failed = schuss("fit odd.csv -t price --coefficients"), schuss("fit odd.csv", fails="[/b]")
    assert "[/b]:fire:\\x1b[2J" in fitted.out
    assert "\x1b" not in fitted.out + fitted.err + failed.err


def test_cells_are_not_formulas_in_a_spreadsheet(schuss, houses):
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-1.5", "plain"]
    table = houses.assign(sold=houses["sold"].replace("yes", "=yes()"), **{"=note": cells * 50})
    table.to_csv("odd.csv", index=False)
    schuss("fit odd.csv -t sold -o m")
    rows = schuss("predict m odd.csv --keep =note").rows
    assert [row["'=note"] for row in rows[:6]] == ["'=1+1", "'@SUM(A1)", "'+cmd|x", "'-2+3", "-1.5", "plain"]
    assert {row["prediction"] for row in rows} == {"no", "'=yes()"}
    schuss("predict m odd.csv --keep =note -o out.parquet")
    assert list(pd.read_parquet("out.parquet")["=note"][:6]) == cells


def imported_by(*lines):
    script = (
        "import sys; from schuss.cli import run\n"
        "assert not any(run(line.split()) for line in sys.argv[1:])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_help_is_light():
    assert not imported_by("--help", "fit --help") & {"numba", "sklearn", "scipy", "pyarrow", "matplotlib"}


def test_fitting_and_predicting_need_neither_scikit_learn_nor_pandas(schuss, houses):
    lines = (
        "fit houses.csv -t sold -o m",
        "predict m later.csv --keep town -o p.parquet",
        "evaluate m later.csv",
    )
    assert not imported_by(*lines) & {"sklearn", "pandas", "matplotlib"}


def test_a_closed_pipe_is_quiet(schuss, houses):
    schuss("fit houses.csv -t price -o m")
    pd.concat([houses] * 100).to_csv("many.csv", index=False)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PROGRAM, "predict", "m", "many.csv"], **pipes) as process:
        assert process.stdout.readline() == b'"prediction"\n'
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_quiet_and_leaves_nothing(schuss, number):
    os.mkfifo("rows")
    with subprocess.Popen([*PROGRAM, "fit", "rows", "-o", "m"], stderr=subprocess.PIPE) as process:
        with Path("rows").open("w"):  # This returns once the command is reading.
            process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"", 128 + number)
    assert [path.name for path in Path().iterdir()] == ["rows"]
