"""The commands and their own options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import schuss
from schuss.cli.options import Reading, Roles, Training, with_groups
from schuss.demos import DEMOS

app = typer.Typer(
    help="Linear and logistic models by gradient descent: from a file to a model, predictions and a report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

_FILES = "Tables (CSV, Parquet, JSON Lines, xlsx), LIBSVM, .npz or .mat; a glob; or - for standard input."
Data = Annotated[list[str], Argument(metavar="DATA", help=_FILES, show_default=False)]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that fit or Python saved.")]
AsJson = Annotated[bool, Option("--json", metavar="", help="Print the results as JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"schuss {schuss.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, Option("--version", metavar="", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@dataclass(frozen=True)
class FitOptions:
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")] = None
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Score on these rows.")] = None
    holdout: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Without --test, score a second fit on this share. Default: 0.2; 0 skips it.",
        ),
    ] = None
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report page.")] = None
    coefficients: Annotated[bool, Option("--coefficients", metavar="", help="Also print every coefficient.")] = False
    json: AsJson = False
    warm_start: Annotated[
        Path | None, Option(metavar="MODEL", help="Start from a saved model.", rich_help_panel="Solver")
    ] = None
    coef_init: Annotated[
        str | None, Option(metavar="X,X", help="Start from these coefficients.", rich_help_panel="Solver")
    ] = None
    intercept_init: Annotated[
        str | None, Option(metavar="X", help="Start from this intercept.", rich_help_panel="Solver")
    ] = None
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Lets the same command resume.", rich_help_panel="Large data"),
    ] = None


@app.command()
@with_groups
def fit(data: Data, options: FitOptions, training: Training) -> None:
    """Fit a model on all rows of DATA, and score it beside a constant baseline."""
    from schuss.cli.fitting import run_fit

    run_fit(data, options, training)


@app.command()
@with_groups
def predict(
    model: ModelFile,
    data: Data,
    roles: Roles,
    reading: Reading,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv or .parquet file. Default: standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeat it for more.")
    ] = None,
    as_json: Annotated[bool, Option("--json", metavar="", help="Write JSON Lines.")] = False,
) -> None:
    """Write a prediction for every row of DATA, in order, with class probabilities."""
    from schuss.cli.applying import run_predict

    run_predict(model, data, roles, reading, output, keep or [], as_json)


@app.command()
@with_groups
def evaluate(model: ModelFile, data: Data, roles: Roles, reading: Reading, as_json: AsJson = False) -> None:
    """Score a model on DATA, beside the constant baseline."""
    from schuss.cli.applying import run_evaluate

    run_evaluate(model, data, roles, reading, as_json)


@app.command()
@with_groups
def compare(
    data: Data,
    vary: Annotated[
        list[str],
        Option(metavar="OPTION=A,B", help="Such as batch-size=1,5,100. Repeat it for combinations."),
    ],
    training: Training,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file. Default: a new comparison.png."),
    ] = None,
    against: Annotated[str, Option(metavar="AXIS", help="step, epoch or seconds.")] = "epoch",
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Also score each variant on these rows.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit variants from one start, and plot their descents together."""
    from schuss.cli.comparing import run_compare

    run_compare(data, vary, training, output, against, test, as_json)


@app.command()
def demo(
    name: Annotated[
        str | None, Argument(metavar="NAME", help=f"{', '.join(DEMOS)} or all. Default: two quick fits.")
    ] = None,
    data: Annotated[Path | None, Argument(metavar="FILE.mat", help="The logistic example's data.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Save the example's pictures here.")
    ] = None,
) -> None:
    """Fit iris and a synthetic regression, or run a worked example."""
    from schuss.cli.demo import run_demos

    run_demos(name, data, output)
