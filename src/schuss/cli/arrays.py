"""Training and scoring on .npz and .mat files, whose target, weights and offsets are variables beside X."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.errors import InputError
from schuss.formulas.losses import Task
from schuss.model.fitted import Model
from schuss.model.settings import Settings
from schuss.tables.arrow import Table, from_numpy, texts
from schuss.tables.matrices import Part, matrix_parts, read_matrices
from schuss.tables.targets import Labelled, Target, infer_target, labelled_rows, number_column
from schuss.training.dataset import in_memory
from schuss.training.from_files.checkpoint import Checkpoint
from schuss.training.from_files.files import Files
from schuss.training.from_files.loading import Loaded
from schuss.training.from_files.scoring import Scored, target_of

Names = dict[str, Any]  # The variable, or None, for each of the roles below.
_ROLES = ("target", "weight", "offset")


def has_labelled_test_part(files: Files) -> bool:
    return "test" in matrix_parts(files.inputs[0], str(files.target or "y"))


def load_arrays(files: Files, task: Task | None, n_jobs: int | None) -> Loaded:
    names = _names(files, {})
    X, vectors = _read(files, "train", names, required=_ROLES)
    target = infer_target(vectors[names["target"]], names["target"], task)
    X, rows = _labelled(X, vectors, target, names)
    data = in_memory(X, rows.y, Settings.for_task(target.task, n_jobs=n_jobs), rows.weight, rows.offset)  # type: ignore[arg-type]
    if target.classes is not None:
        data = replace(data, classes=np.array(target.classes))
    checkpoint = None if files.checkpoint is None else Checkpoint(files.checkpoint)
    return Loaded(data, target, rows.unlabelled, [], "memory", names | {"arrays": True}, checkpoint)


def scored_arrays(model: Model, files: Files, labelled: bool) -> Scored:
    """Scores on `Xtest` if the file has it, else on `X` or `Xtrain`."""
    notes = model.notes.get("files", {})
    if not notes.get("arrays"):  # The name of a table's target says nothing about variables.
        notes = notes | {"target": None}
    names = _names(files, notes)
    required = ["offset"] + ["target"] * labelled + ["weight"] * (files.weight is not None)
    X, vectors = _read(files, "test" if "test" in matrix_parts(files.inputs[0]) else "train", names, required)
    if not labelled:
        offset = names["offset"] and number_column(vectors[names["offset"]], names["offset"])
        return Scored(model.scores(X, offset))
    X, rows = _labelled(X, vectors, target_of(model, names["target"], labelled), names)
    y = rows.y.astype(np.float64)[:, None]
    return Scored(model.scores(X, rows.offset), y, rows.weight, unlabelled=rows.unlabelled, offset=rows.offset)


def _names(files: Files, usual: Names) -> Names:
    if files.exposure is not None or usual.get("exposure"):
        raise InputError("An exposure is a column of a table. Here, save its logarithm and give that as --offset.")
    names = {role: getattr(files, role) or usual.get(role) for role in _ROLES}
    return names | {"target": names["target"] or "y"}


def _read(files: Files, part: Part, names: Names, required: Any) -> tuple[Any, Table]:
    source, *others = files.inputs
    if others:
        raise InputError(f"{source.name} holds whole arrays, so it cannot be joined with other files.")
    X, vectors = read_matrices(source, part, [name for name in names.values() if name])
    for role in required:
        if names[role] and names[role] not in vectors:
            spelling = names[role] + ("test" if part == "test" else f" beside X, or {names[role]}train beside Xtrain")
            raise InputError(f"{source.name} has no variable {spelling}. Name the {role} with --{role}.")
    columns = [texts(v.tolist()) if v.dtype.kind == "U" else from_numpy(v) for v in vectors.values()]
    return X, pa.Table.from_arrays(columns, list(vectors))


def _labelled(X: Any, vectors: Table, target: Target, names: Names) -> tuple[Any, Labelled]:
    weight = names["weight"] if names["weight"] in vectors.column_names else None
    rows = labelled_rows(vectors, target, weight=weight, offset=names["offset"], rows=1)
    return X[np.asarray(rows.rows) - 1] if rows.unlabelled else X, rows
