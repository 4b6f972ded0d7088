"""A model's scores on files, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.engines.disk import block_bytes
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.tables.arrow import Table, from_numpy
from schuss.tables.cells import Rows
from schuss.tables.names import find_column, name_key
from schuss.tables.options import Precedent
from schuss.tables.reader import open_table
from schuss.tables.schema import Schema
from schuss.tables.targets import Target
from schuss.training.from_files.files import Files
from schuss.training.from_files.reading import LIBSVM_TARGET, Roles, check_libsvm_options, rows_at_once


class Scored(NamedTuple):
    z: Floats  # (rows, outputs), with the offset.
    y: Floats | None = None  # As blocks hold it.
    weight: Floats | None = None
    kept: Table = None  # The `keep` columns as written.
    unlabelled: int = 0
    offset: Floats | None = None  # One per row.


def scored_batches(
    model: Model,
    files: Files,
    *,
    labelled: bool = False,
    keep: Sequence[str] = (),
    on_note: Callable[[str], None] = lambda _: None,
) -> Iterator[Scored]:
    """One score per row; or if `labelled`, per row that has a target. Columns default to those of the fit.

    After the last batch, `on_note` hears what the reader skipped or assumed.
    """
    notes = model.notes.get("files", {})
    if not files.is_libsvm:
        return _table_scores(model, files, notes, labelled, keep, on_note)
    check_libsvm_options(files)
    if keep:
        raise InputError("--keep names the columns of a table, and a LIBSVM file has none.")
    if (model.schema is not None and not model.schema.is_plain) or notes.get("offset") or notes.get("exposure"):
        raise InputError(f"The model needs the columns of a table, but {files.inputs[0].name} is a LIBSVM file.")
    return _libsvm_scores(model, files, notes, labelled)


def target_of(model: Model, name: str, labelled: bool) -> Target:
    """The model's target, as the column of this name."""
    if labelled and model.classes is None and len(model.params) > 1:
        raise InputError(f"The model has {len(model.params)} targets, but a file can give only one.")
    return Target(name, None if model.classes is None else tuple(model.classes.tolist()))


def _libsvm_scores(model: Model, files: Files, notes: dict[str, Any], labelled: bool) -> Iterator[Scored]:
    from schuss.tables.libsvm import libsvm_batches

    first = next(index for index in (files.first_index, notes.get("first_index"), 1) if index is not None)
    target, size, row = target_of(model, LIBSVM_TARGET, labelled), block_bytes(files.budget()), 1
    for X, labels in libsvm_batches(
        files.inputs,
        first_index=first,
        width=model.n_features,
        need_labels=labelled,
        batch_bytes=size,
        n_jobs=model.settings.n_jobs,
    ):
        cuts = _cuts(len(labels), 2 * size // (16 * len(model.params)))
        for cut in cuts:
            y = target.encode(from_numpy(labels[cut]), row + cut.start)[:, None] if labelled else None
            yield Scored(model.matrix_scores(X if len(cuts) == 1 else X[cut]), y)
        row += len(labels)


def _cuts(rows: int, most: int) -> list[slice]:
    """Encoded rows and their scores can be far larger than the batch that they come from."""
    most = max(most, 1)
    return [slice(start, start + most) for start in range(0, max(rows, 1), most)]


def _table_scores(
    model: Model,
    files: Files,
    notes: dict[str, Any],
    labelled: bool,
    keep: Sequence[str],
    on_note: Callable[[str], None],
) -> Iterator[Scored]:
    like = Precedent.from_json(notes["precedent"]) if notes.get("precedent") else None
    source = open_table(files.inputs, files.options, like=like)
    roles = _roles(model, source.names, files, notes, labelled)
    target, size = target_of(model, roles.target, labelled), block_bytes(files.budget())
    schema = model.schema or _plain_schema(model, [name for name in source.names if name not in roles])
    needed = roles.names if labelled else [name for name in (roles.offset, roles.exposure) if name is not None]
    row_bytes = 16 * len(model.params) + (0 if schema.is_sparse else 8 * model.n_features)
    for batch in source.batches(
        [*schema.used_names, *needed],
        as_text=schema.text_names,
        keep=keep,
        batch_bytes=size,
    ):
        for cut in _cuts(len(batch.table), min(2 * size // row_bytes, rows_at_once(batch.table, 4 * size))):
            table, rows = batch.table[cut], batch.first_row + cut.start
            if labelled:
                found = roles.labelled(table, target, rows)
                z = _scores(model, schema, found.features, len(found.y), found.rows, found.offset)
                y = found.y.astype(np.float64)[:, None]
                yield Scored(z, y, found.weight, None, found.unlabelled, found.offset)
            else:
                offset = roles.offsets(table, rows)
                z = _scores(model, schema, table, len(table), rows, offset)
                yield Scored(z, kept=batch.kept[cut], offset=offset)
    for note in source.notes:
        on_note(note)


def _scores(model: Model, schema: Schema, table: Table, count: int, rows: Rows, offset: Any) -> Floats:
    if not count:
        return np.empty((0, len(model.params)))
    return model.matrix_scores(schema.encode(table, rows), offset)  # type: ignore[no-any-return]


def _roles(model: Model, names: Sequence[str], files: Files, notes: dict[str, Any], labelled: bool) -> Roles:
    """A file may lack the fit's weights, and its target unless it is `labelled`. An absent target is ""."""
    present = set(map(name_key, names))

    def named(role: str, required: bool) -> Any:
        given, usual = getattr(files, role), notes.get(role)
        if given is None and (usual is None or not (required or name_key(usual) in present)):
            return None
        return find_column(names, usual if given is None else given, f"--{role}")

    if files.offset is not None or files.exposure is not None:
        notes = notes | {"offset": None, "exposure": None}
    others = named("weight", False), named("offset", True), named("exposure", True)
    target = named("target", labelled) or _spare_column(model, [n for n in names if n not in others])
    if labelled and not target:
        raise InputError("The model does not know the name of its target. Give it with --target.")
    return Roles(target, *others)


def _spare_column(model: Model, names: list[str]) -> str:
    """The one column that is not a feature, if there is just one."""
    if model.schema is None:
        spare = names[model.n_features :]
    else:
        known = set(map(name_key, model.schema.input_names))
        spare = [name for name in names if name_key(name) not in known]
    return spare[0] if len(spare) == 1 else ""


def _plain_schema(model: Model, names: list[str]) -> Schema:
    """A model that was fitted on an array takes the columns in order, and has nothing to fill gaps with."""
    model.check_width(len(names))
    return Schema(tuple(names), tuple(names), np.full(len(names), np.nan))
