"""From raw batches to blocks, once the schema and the target are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.data import checks
from schuss.data.block import Block, Csr, Matrix
from schuss.data.labels import Labels
from schuss.engines import layers
from schuss.engines.matrices import as_matrix
from schuss.engines.protocol import Engine
from schuss.errors import InputError
from schuss.tables.arrow import from_numpy
from schuss.tables.cells import Rows
from schuss.tables.schema import Schema
from schuss.tables.targets import Target
from schuss.training.dataset import Dataset, class_outputs
from schuss.training.from_files.reading import LibsvmReading, Raw, Reading, Roles, Survey


@dataclass(frozen=True)
class TableEncoder:
    schema: Schema
    names: tuple[str, ...]  # Of the raw columns.
    is_final: bool  # Whether a raw array needs no encoding.

    @property
    def row_bytes(self) -> int:
        """What bounds a block besides its raw batch: levels that become dense columns."""
        return 0 if self.schema.is_sparse or self.is_final else 8 * sum(self.schema.widths)

    def matrix(self, X: Any, rows: Rows) -> Matrix:
        if isinstance(X, np.ndarray):
            if self.is_final:
                return X
            X = pa.table([from_numpy(column) for column in X.T], self.names)
        return as_matrix(self.schema.encode(X, rows), 1)


@dataclass(frozen=True)
class LibsvmEncoder:
    first_index: int
    shift: int  # What the reader's column numbers are too high by.
    width: int
    schema = None
    row_bytes = 0

    def matrix(self, X: Any, rows: Rows) -> Matrix:
        data, indices, indptr, _ = layers.trusted(X)
        return Csr(data, indices - self.shift if self.shift else indices, indptr, (X.shape[0], self.width))


@dataclass(frozen=True)
class Encoding:
    roles: Roles
    target: Target
    features: TableEncoder | LibsvmEncoder

    @classmethod
    def of(cls, reading: Reading, survey: Survey, target: Target, penalised: bool) -> "Encoding":
        if isinstance(reading, LibsvmReading):
            shift = int(reading.first_index is None and not survey.uses_first_column)
            encoder = LibsvmEncoder(reading.first_index or shift, shift, max(survey.width - shift, 1))
            return cls(reading.roles, target, encoder)
        assert survey.table is not None
        if not survey.table.names:
            raise InputError(f"There is no column to learn from besides {', '.join(reading.roles.names)}.")
        schema, names = survey.table.finish(from_file=True, penalised=penalised), tuple(survey.table.profiles)
        is_filled = all(profile.filled == survey.rows for profile in survey.table.profiles.values())
        is_final = schema.number_names == names and is_filled
        return cls(reading.roles, target, TableEncoder(schema, names, is_final))

    @property
    def outputs(self) -> int:
        return 1 if self.target.classes is None else class_outputs(len(self.target.classes))

    def blocks(self, raw: Raw, key: int, block_bytes: int) -> Iterator[Block]:
        """Encoded rows, or the scores of many classes, can be so large that a batch needs several blocks."""
        count = len(raw.roles)
        most = max(2 * block_bytes // (self.features.row_bytes + 16 * self.outputs), 1)
        for start in range(0, count, most):
            cut = slice(start, start + most)
            rows = raw.rows[cut] if isinstance(raw.rows, np.ndarray) else raw.rows + start
            yield self._block(Raw(raw.X if count <= most else raw.X[cut], raw.roles[cut], rows), key + start)

    def _block(self, raw: Raw, key: int) -> Block:
        labelled = self.roles.labelled(raw.roles, self.target, raw.rows)
        count = len(raw.roles)
        return Block(
            self.features.matrix(raw.X, raw.rows),
            range(count),
            checks.per_row(labelled.y, "y", count),
            labelled.weight,
            checks.offsets(labelled.offset, count, self.outputs),
            key,
        )

    def dataset(self, engine: Engine) -> Dataset:
        classes = None if self.target.classes is None else _as_labels(self.target.classes)
        has_offset = self.roles.offset is not None or self.roles.exposure is not None
        return Dataset(engine, classes, 1, classes is None, has_offset, self.features.schema)


def _as_labels(classes: tuple[Any, ...]) -> Labels:
    return np.array(classes, object if isinstance(classes[0], str) else None)
