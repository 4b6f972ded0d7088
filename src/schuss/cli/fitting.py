"""`fit`: read, train, save, score, and say what came of it."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from schuss.cli.commands import FitOptions
from schuss.cli.data import Status, find_training_files, load_training_data, name_of, paths_of, score_files
from schuss.cli.options import Training
from schuss.cli.outputs import check_outputs
from schuss.cli.results import show_fit
from schuss.cli.settings import numbers, read_request
from schuss.cli.terminal import progress
from schuss.data.labels import Labels, numbers_in
from schuss.errors import InputError, SchussError
from schuss.model.file import load_model
from schuss.model.fitted import Model
from schuss.report.findings import Findings, counted, describe_model
from schuss.report.scores import Scorecard
from schuss.training.dataset import Dataset
from schuss.training.fit import train
from schuss.training.from_files.files import Files
from schuss.training.from_files.holdout import Held, hold_out
from schuss.training.from_files.loading import Loaded
from schuss.training.monitor import Callback, Snapshot

DEFAULT_HOLDOUT, ENOUGH_HELD_ROWS = 0.2, 50_000


def run_fit(data: Sequence[str], options: FitOptions, training: Training) -> None:
    _check(options)
    request = read_request(training)
    files, test = find_training_files(data, options.test, training, options.checkpoint)
    outputs = {"--output": options.output, "--report": options.report, "--checkpoint": options.checkpoint}
    check_outputs(outputs, paths_of(files, test) + ([options.warm_start] if options.warm_start else []))
    previous = None if options.warm_start is None else load_model(options.warm_start)
    with progress(f"Reading {name_of(files)}") as status, ExitStack() as stack:
        loaded = stack.enter_context(load_training_data(files, training, request, status))
        settings = request.settings(loaded.target.task, loaded.data.classes)  # type: ignore[arg-type]
        start, started = _start(options, loaded.data), time.perf_counter()
        status("Fitting")
        model, shortfall = loaded.train(settings, *start, previous, _watcher("Fitting", status))
        found = _describe_data(files, loaded) | describe_model(model)
        found |= {"seconds": time.perf_counter() - started, "warnings": [shortfall] if shortfall else []}
        if options.output is not None:
            model.save(options.output)  # First, so that a fault in the test file does not cost the fit.
        try:
            _examine(model, found, loaded.data, test, options, status)
        except (SchussError, OSError) as error:
            if options.output is not None:
                error.add_note(f"The model itself is sound, and is saved in {options.output}.")
            raise
    show_fit(found, model, options)


def _check(options: FitOptions) -> None:
    if options.holdout is not None and not 0 <= options.holdout < 1:
        raise InputError(f"--holdout must be at least 0 and below 1, not {options.holdout:g}.")
    if options.holdout and options.test:
        raise InputError("Give either --test or --holdout.")


def _start(options: FitOptions, data: Dataset) -> tuple[Any, Any]:
    coef = numbers(options.coef_init, "coef_init")
    by_output = coef if coef is None or len(coef) % data.outputs else np.reshape(coef, (data.outputs, -1))
    return by_output, numbers(options.intercept_init, "intercept_init")


def _watcher(title: str, status: Status) -> Callback:
    def watch(now: Snapshot) -> None:
        gap = f", gap {now.gap:.1e}" if math.isfinite(now.gap) else ""
        status(f"{title}: step {now.step:,}, objective {now.objective:.6g}{gap}")

    return watch


def _describe_data(files: Files, loaded: Loaded) -> Findings:
    schema = loaded.data.schema
    notes = [*loaded.messages, *(schema.notes if schema else ())]
    if loaded.place == "disk":
        notes.append("The data exceeds the memory budget, so it was fitted from a cache on disk.")
    return {
        "files": [source.name for source in files.inputs],
        "rows": loaded.data.engine.shape.rows,
        "rows_without_target": loaded.unlabelled,
        "columns": schema.types if schema else {},
        "target": loaded.notes["target"],
        "task_reason": loaded.target.reason if not loaded.target.reason.startswith("--") else "as asked",
        "place": loaded.place,
        "notes": notes,
    }


def _examine(
    model: Model, found: Findings, data: Dataset, test: Files | None, options: FitOptions, status: Status
) -> None:
    """Add the scores to what was found, and write the report."""
    test = None if options.holdout else test
    if test is None:
        card = _score_held_out(model, data, options, found["notes"], status)
    else:
        card = score_files(model, test, status)
    found["test"] = card and {"source": test and name_of(test)} | card.summary()
    if options.report is not None:
        from schuss.report.page import write_report

        status("Writing the report")
        write_report(options.report, found, model, card, data)


def _score_held_out(
    model: Model, data: Dataset, options: FitOptions, notes: list[str], status: Status
) -> Scorecard | None:
    """Fit again without some rows. It starts afresh, since the full model has seen them."""
    usual = min(DEFAULT_HOLDOUT, ENOUGH_HELD_ROWS / data.engine.shape.rows)
    share = usual if options.holdout is None else options.holdout
    if not share:
        return None
    rest, held = hold_out(data, share, model.settings.seed())
    try:
        settings = replace(model.settings, standard_errors=False)
        second, shortfall = train(rest, settings, *_start(options, data), callback=_watcher("Scoring", status))
        if second.classes is not None and data.classes is not None:
            held = _of_known_classes(held, data.classes, second.classes, notes)
        if not len(held.y) or (held.weight is not None and not held.weight.any()):
            raise InputError("There are too few rows.")
    except SchussError as error:
        notes.append(f"There are no held-out scores. {error}")
        return None
    if shortfall and model.converged:
        notes.append(f"The fit for the held-out scores fell short. {shortfall}")
    card = Scorecard(second)
    card.add(held.y, second.matrix_scores(held.X, held.offset), held.weight, held.offset)
    return card


def _of_known_classes(held: Held, classes: Labels, known: Labels, notes: list[str]) -> Held:
    """A rare class may be held out whole, and then no model could have a score for it."""
    if len(known) == len(classes):
        return held
    y = numbers_in(known, classes, unknown=-1)[held.y[:, 0].astype(np.intp)]
    rows = np.flatnonzero(y >= 0)
    notes.append(f"The scores leave out {counted(len(y) - len(rows), 'held-out row')} of classes that were not fitted.")
    weight = None if held.weight is None else held.weight[rows]
    return Held(held.X[rows], y[rows], weight, None if held.offset is None else held.offset[rows, :1])
