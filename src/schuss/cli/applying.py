"""`predict` and `evaluate`: a saved model on files of any size, a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.cli.data import Status, find_files, name_of, paths_of, score_files, scores_of
from schuss.cli.options import Reading, Roles
from schuss.cli.outputs import check_outputs, write_tables
from schuss.cli.results import show_scores
from schuss.cli.terminal import progress, say, show_json
from schuss.errors import InputError
from schuss.model.file import load_model
from schuss.model.fitted import Model
from schuss.report.findings import counted, label_text
from schuss.tables.arrow import Table, from_numpy, texts
from schuss.training.from_files.files import Files


def run_predict(
    path: Path,
    data: Sequence[str],
    roles: Roles,
    reading: Reading,
    output: Path | None,
    keep: Sequence[str],
    as_json: bool,
) -> None:
    model, files = load_model(path), find_files(data, roles, reading)
    check_outputs({"--output": output}, [path, *paths_of(files)])
    with progress("Predicting", shown=output is not None) as status:
        rows = write_tables(_predictions(model, files, keep, status), output, as_json)
    if output is not None:
        say(f"Wrote {counted(rows, 'prediction')} to {output}.")


def _predictions(model: Model, files: Files, keep: Sequence[str], status: Status) -> Iterator[Table]:
    rows = 0
    for batch in scores_of(model, files, labelled=False, keep=keep):
        columns = _columns(model, batch.z)
        kept = dict(zip(batch.kept.column_names, batch.kept.columns, strict=True)) if keep else {}
        for name in kept.keys() & columns.keys():
            raise InputError(f"--keep {name}: the output has a column of that name already. Rename it in the data.")
        yield pa.Table.from_arrays([*kept.values(), *columns.values()], [*kept, *columns])
        rows += len(batch.z)
        status(f"Predicting: {rows:,} rows")


def _columns(model: Model, z: Any) -> dict[str, Any]:
    """The prediction; and for classes their probabilities, or their scores if the loss gives none."""
    if model.classes is None:
        with np.errstate(over="ignore"):
            return _named("prediction", range(z.shape[1]), model.predictions(z).reshape(z.shape))
    labels = [label_text(label) for label in model.classes.tolist()]
    classes = from_numpy(model.classes) if model.classes.dtype.kind in "fiub" else texts(labels)
    columns = {"prediction": classes.take(from_numpy(model.class_numbers(z)))}
    if model.loss.probabilistic:
        return columns | _named("probability", labels, model.probabilities(z))
    return columns | _named("score", labels, z)


def _named(title: str, labels: Sequence[object], values: Any) -> dict[str, Any]:
    names = [title] if values.shape[1] == 1 else [f"{title}_{label}" for label in labels]
    return {name: from_numpy(column) for name, column in zip(names, values.T, strict=True)}


def run_evaluate(path: Path, data: Sequence[str], roles: Roles, reading: Reading, as_json: bool) -> None:
    model, files = load_model(path), find_files(data, roles, reading)
    check_outputs({}, [path, *paths_of(files)])
    with progress("Scoring") as status:
        scored = {"source": name_of(files)} | score_files(model, files, status).summary()
    if as_json:
        show_json(scored)
    else:
        show_scores(scored)
