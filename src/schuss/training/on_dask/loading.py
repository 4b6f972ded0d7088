"""From Dask collections to a data set on the workers, by the same checks and encoders as in memory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from schuss.data import checks, labels
from schuss.data.block import Block
from schuss.data.labels import Labels
from schuss.engines import layers
from schuss.engines.cluster import ClusterEngine, Held
from schuss.engines.matrices import as_matrix
from schuss.engines.workers import Workers, located
from schuss.model.settings import Settings
from schuss.tables.frames import is_frame, wrap
from schuss.tables.schema import Schema
from schuss.training.dataset import Dataset, class_outputs, refuse_column_settings
from schuss.training.on_dask.partitions import Partition, is_array, partitions

if TYPE_CHECKING:
    from schuss.tables.summary import TableSummary


def place(start: int) -> str:
    return f"the partition that starts at row {start}"


def plain(X: Any) -> Any:
    """A block of the `sparse` package as a SciPy matrix. Others stay as they are."""
    return X.to_scipy_sparse() if hasattr(type(X), "to_scipy_sparse") else X


@dataclass(frozen=True)
class _Survey:
    """What some partitions say about the whole."""

    table: "TableSummary | None"
    sparse: bool
    classes: Labels | None

    def __add__(self, other: "_Survey") -> "_Survey":
        classes = None
        if self.classes is not None and other.classes is not None:
            # Twice, as labels that never repeat would be taken for a quantity.
            classes = labels.encode(np.concatenate([self.classes, other.classes] * 2))[0]
        table = self.table and other.table and self.table.merge(other.table)
        return _Survey(table, self.sparse or other.sparse, classes)


@dataclass(frozen=True)
class _Questions:
    classify: bool
    drop: Any
    column_types: Any
    as_text: tuple[str, ...] = ()

    def ask(self, start: int, X: Any, y: Any) -> _Survey:
        table = None
        if is_frame(X):
            from schuss.tables.summary import summarise

            frame = _with_text(X, self.as_text)
            table = summarise(frame, drop=self.drop, column_types=self.column_types, rows=start + 1)
        with located(place(start)):
            classes = labels.encode(labels.as_labels(y))[0] if self.classify else None
        return _Survey(table, checks.is_sparse(plain(X)), classes)


def _with_text(frame: Any, names: tuple[str, ...]) -> Any:
    """A column that holds numbers in some partitions and words in others is read as words in all."""
    if not names:
        return frame
    import pyarrow as pa

    from schuss.tables.arrow import to_text

    table = wrap(frame)
    columns = [table.column(position) for position in range(len(table.names))]
    pairs = zip(table.names, columns, strict=True)
    return pa.table([to_text(column) if name in names else column for name, column in pairs], table.names)


@dataclass(frozen=True)
class _Encoding:
    schema: Schema | None
    sparse: bool
    classes: Labels | None

    def block(self, start: int, X: Any, y: Any, weight: Any, offset: Any) -> Held:
        X = plain(X) if self.schema is None else self.schema.encode(X, start + 1)
        with located(place(start)):
            if self.sparse and not checks.is_sparse(X):
                from scipy.sparse import csr_array

                X = csr_array(checks.numbers(X, "X"))
            X = as_matrix(X, 1)
            rows = X.shape[0]
            if self.classes is None:
                y = checks.per_row(y, "y", rows)
            else:
                y = labels.numbers_in(self.classes, labels.as_labels(y))
            outputs = y.shape[1] if self.classes is None else class_outputs(len(self.classes))
            weight, offset = checks.weights(weight, rows), checks.offsets(offset, rows, outputs)
        return Held(layers.as_layer(Block(X, range(rows), y, weight, offset, start)))


def on_workers(
    workers: Workers, X: Any, y: Any, settings: Settings, sample_weight: Any = None, offset: Any = None
) -> Dataset:
    """The counterpart of `dataset.in_memory` for a Dask array or DataFrame."""
    checks.check_target_given(y)
    if is_array(X):
        refuse_column_settings(settings)
    classify = settings.task == "classification"
    parts = partitions(workers, X, y=y, sample_weight=sample_weight, offset=offset)
    survey = _survey(workers, parts, _Questions(classify, settings.drop, settings.column_types))
    if survey.table is not None and (mixed := tuple(survey.table.mixed_names)):
        survey = _survey(workers, parts, _Questions(classify, settings.drop, settings.column_types, mixed))
    schema = None if survey.table is None else survey.table.finish(penalised=settings.alpha != 0)
    encoding = _Encoding(schema, survey.sparse, survey.classes)
    blocks = workers.start("encode", encoding.block, parts)
    engine = ClusterEngine(workers, [(block,) for block in blocks])
    row = () if classify else _row_shape(y)
    return Dataset(engine, survey.classes, row[0] if row else 1, not (classify or row), offset is not None, schema)


def _survey(workers: Workers, parts: list[Partition], questions: _Questions) -> _Survey:
    return workers.add("survey", questions.ask, [part[:3] for part in parts])  # type: ignore[no-any-return]


def _row_shape(y: Any) -> tuple[int, ...]:
    return tuple(y.shape[1:] if hasattr(y, "shape") else np.shape(y)[1:])
