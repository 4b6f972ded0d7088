"""`compare`: variants of one fit, side by side."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from schuss import plot
from schuss.atomic import replacing
from schuss.cli.data import Status, find_training_files, load_training_data, name_of, paths_of, score_files
from schuss.cli.options import Descent, ModelOptions, Training, flag
from schuss.cli.outputs import check_outputs
from schuss.cli.settings import read_request, value_of
from schuss.cli.terminal import progress, say, show_json, show_table
from schuss.errors import InputError
from schuss.formulas.losses import LOSSES
from schuss.plot.curves import clock_label
from schuss.report.findings import Findings, figure
from schuss.report.scores import TITLES
from schuss.training.fit import Fitted
from schuss.training.from_files.files import Files
from schuss.training.variants import run_variants

_FORMATS = ("png", "svg", "pdf")
_VARIABLE = {field.name for group in (ModelOptions, Descent) for field in fields(group)} - {
    "task",
    "average_from",
}


def run_compare(
    data: Sequence[str],
    vary: Sequence[str],
    training: Training,
    output: Path | None,
    against: str,
    test_data: Sequence[str] | None,
    as_json: bool,
) -> None:
    values, output = _variants(vary), output or _unused_name()
    if (layout := output.suffix[1:].lower()) not in _FORMATS:
        raise InputError(f"--output must end in .{', .'.join(_FORMATS)}, but is {output}.")
    clock_label(against)  # Refuses an unknown axis before any work.
    request = read_request(training, values)
    if request.task is None and (loss := values.get("loss", [None])[0]) in LOSSES:
        request = replace(request, task=LOSSES[loss].task)
    files, test = find_training_files(data, test_data, training)
    check_outputs({"--output": output}, paths_of(files, test))
    with (
        progress(f"Reading {name_of(files)}") as status,
        load_training_data(files, training, request, status) as loaded,
    ):
        status("Fitting the variants")
        settings = request.settings(loaded.target.task, loaded.data.classes)  # type: ignore[arg-type]
        runs = run_variants(loaded.data, settings, values)
        models = {label: run.model if isinstance(run, Fitted) else None for label, run in runs.items()}
        for model in filter(None, models.values()):
            model.notes["files"] = loaded.notes
        results = [{"variant": label} | _describe(run, test, status) for label, run in runs.items()]
    picture = Figure(figsize=(8, 5), layout="constrained")
    plot.loss(models, against=against, ax=picture.add_subplot())
    with replacing(output) as draft:
        picture.savefig(draft, format=layout, dpi=130)
    _show(results, as_json)
    say(f"Wrote the picture to {output}.")


def _variants(entries: Sequence[str]) -> dict[str, list[Any]]:
    variants: dict[str, list[Any]] = {}
    for entry in entries:
        option, _, texts = entry.partition("=")
        name = option.strip().lstrip("-").replace("-", "_")
        if name not in _VARIABLE or not texts:
            raise InputError(
                f"--vary takes OPTION=A,B, such as batch-size=1,5,100, not {entry!r}. "
                f"It can vary {', '.join(flag(name)[2:] for name in sorted(_VARIABLE))}."
            )
        values = [value_of(name, text) for text in texts.split(",") if text.strip()]
        variants.setdefault(name, []).extend(None if value == "none" else value for value in values)
    return variants


def _unused_name() -> Path:
    names = (Path("comparison.png" if number == 1 else f"comparison-{number}.png") for number in count(1))
    return next(name for name in names if not name.exists())


def _describe(run: Fitted | Exception, test: Files | None, status: Status) -> Findings:
    if not isinstance(run, Fitted):
        return {"diverged": True, "warning": str(run)}
    model, history = run.model, run.model.history
    return {
        "diverged": False,
        "warning": run.shortfall,
        "converged": model.converged,
        "gap": model.gap,
        "objective": float(history.objective[-1]),
        "steps": int(history.step[-1]),
        "epochs": float(history.epoch[-1]),
        "seconds": float(history.seconds[-1]),
        "test": test and score_files(model, test, status).summary()["scores"],
    }


def _show(results: list[Findings], as_json: bool) -> None:
    for result in results:
        if result["warning"]:
            say(f"Warning: {result['variant']}: {result['warning']}")
    if as_json:
        show_json(results)
        return
    metrics = [name for name in ("accuracy", "rmse") if any(name in (r.get("test") or ()) for r in results)]
    header = ["variant", "objective", "gap", "steps", "epochs", "seconds"]
    show_table([*header, *(f"test {TITLES[name]}" for name in metrics)], [_row(r, metrics) for r in results])


def _row(result: Findings, metrics: list[str]) -> list[str]:
    if result["diverged"]:
        return [result["variant"], "diverged"]
    formats = {
        "variant": "",
        "objective": ".6g",
        "gap": ".1e",
        "steps": ",",
        "epochs": ",.1f",
        "seconds": ".3f",
    }
    cells = [format(result[name], spec) for name, spec in formats.items()]
    return cells + [figure(result["test"][name]) for name in metrics]
