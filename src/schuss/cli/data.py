"""One way in for every kind of file: those that stream, and those that hold whole arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from schuss.cli import arrays
from schuss.cli.options import Training, given
from schuss.cli.settings import Request
from schuss.cli.terminal import note
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.report.scores import Scorecard
from schuss.tables.matrices import holds_matrices
from schuss.training.from_files.files import Files
from schuss.training.from_files.loading import Loaded, load_files
from schuss.training.from_files.scoring import Scored, scored_batches

Status = Callable[[str], None]

MOST_SPARE_COLUMNS = 2**24 + 1  # Room for features that are hashed to 24 bits.


def find_files(patterns: Sequence[str], *groups: Any, checkpoint: Path | None = None) -> Files:
    options = {name: value for group in groups for name, value in given(group).items()}
    return Files(patterns, checkpoint=checkpoint, **options)


def find_training_files(
    data: Sequence[str], test: Sequence[str] | None, options: Training, checkpoint: Path | None = None
) -> tuple[Files, Files | None]:
    """The training files, and the test files if there are any. An .npz or .mat file may hold both."""
    if [*data, *(test or ())].count("-") > 1:
        raise InputError("Standard input (-) can be read only once.")
    files = find_files(data, options.roles, options.reading, options.placement, checkpoint=checkpoint)
    if test:  # The model remembers its columns by name, which holds even where positions differ.
        return files, find_files(test, options.reading)
    has_own_test = _holds_arrays(files) and arrays.has_labelled_test_part(files)
    return files, Files(files.inputs) if has_own_test else None


def paths_of(*all_files: Files | None) -> list[Path | None]:
    return [source.path for files in all_files if files is not None for source in files.inputs]


def name_of(files: Files) -> str:
    first, *others = files.inputs
    return f"{len(files.inputs):,} files" if others else first.name


def _holds_arrays(files: Files) -> bool:
    return files.format is None and holds_matrices(files.inputs[0])


@contextmanager
def load_training_data(files: Files, options: Training, request: Request, status: Status) -> Iterator[Loaded]:
    with _loading(files, options, request, status) as loaded:
        shape = loaded.data.engine.shape
        if shape.columns > max(MOST_SPARE_COLUMNS, shape.stored):
            raise InputError(
                f"{name_of(files)} has {shape.columns:,} columns but only {shape.stored:,} values. A model "
                f"needs memory for every column, so renumber them to stay within {MOST_SPARE_COLUMNS:,}."
            )
        yield loaded


def _loading(files: Files, options: Training, request: Request, status: Status) -> AbstractContextManager[Loaded]:
    drop, types = options.features.drop or [], _column_types(options.features.column_type or [])
    if _holds_arrays(files):
        if drop or types or files.scheduler:
            raise InputError("--drop, --column-type and --scheduler are for tables, not for .npz and .mat files.")
        return nullcontext(arrays.load_arrays(files, request.task, options.model.n_jobs))
    return load_files(
        files,
        request.task,
        drop=drop,
        column_types=types,
        penalised=request.penalised,
        n_jobs=options.model.n_jobs,
        on_rows=lambda rows: status(f"Reading {name_of(files)}: {rows:,} rows"),
    )


def _column_types(entries: list[str]) -> dict[str, str]:
    for entry in (entry for entry in entries if "=" not in entry):
        raise InputError(f"--column-type takes COLUMN=TYPE, such as zip=category, not {entry!r}.")
    return {name: kind for name, _, kind in (entry.rpartition("=") for entry in entries)}


def scores_of(model: Model, files: Files, labelled: bool, keep: Sequence[str] = ()) -> Iterator[Scored]:
    if not _holds_arrays(files):
        return scored_batches(model, files, labelled=labelled, keep=keep, on_note=note)
    if keep:
        raise InputError("--keep names the columns of a table, and an .npz or .mat file has none.")
    return iter([arrays.scored_arrays(model, files, labelled)])


def score_files(model: Model, files: Files, status: Status) -> Scorecard:
    card = Scorecard(model)
    for batch in scores_of(model, files, labelled=True):
        assert batch.y is not None
        card.add(batch.y, batch.z, batch.weight, batch.offset)
        card.unlabelled += batch.unlabelled
        status(f"Scoring {name_of(files)}: {card.rows:,} rows")
    return card
