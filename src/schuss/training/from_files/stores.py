"""Where the rows of training files go: this machine's memory and disk, or the workers of a cluster."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from schuss.engines import disk, layers
from schuss.engines.cluster import ClusterEngine, Held
from schuss.engines.disk import DiskEngine, Part
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Engine
from schuss.engines.workers import Remote, Workers, located
from schuss.errors import InputError
from schuss.tables.inputs import Input
from schuss.tables.spill import Cache, Shelf, Slot
from schuss.threads import in_order
from schuss.training.from_files.encoding import Encoding
from schuss.training.from_files.reading import Raw, Reading, Survey

_SOLVER_BYTES = 48  # What a solver in memory keeps for each row and output.


class _Stored(NamedTuple):
    features: Slot  # A layer with just X, so that a block can share it.
    rest: Slot
    key: int


class LocalStore:
    def __init__(
        self, inputs: Sequence[Input], cache: Cache, threads: int, on_rows: Callable[[int], Any] | None
    ) -> None:
        self.inputs, self.cache, self.threads, self.on_rows = inputs, cache, threads, on_rows
        self.block_bytes, self.lanes = disk.block_bytes(cache.budget), disk.lanes(cache.budget, threads)
        self.batches: list[_Stored] = []
        self.messages: list[str] = []

    def read(self, reading: Reading) -> Survey:
        self.batches, self.messages, shelf = [], [], Shelf(self.cache, disk.DATA_SHARE)

        def store(batch: Any) -> tuple[Survey, Slot, Slot]:
            survey, raw = reading.survey(batch)
            return survey, shelf.put({"X": raw.X}), shelf.put(raw[1:])

        total: Survey | None = None
        batches = reading.batches(self.inputs, self.cache.budget // (16 * self.lanes), self.messages)
        for survey, features, rest in in_order(store, batches, self.lanes):
            self.batches.append(_Stored(features, rest, total.rows if total else 0))
            total = total + survey if total else survey
            if self.on_rows is not None:
                self.on_rows(total.rows + total.unlabelled)
        assert total is not None
        return total

    def engine(self, encoding: Encoding) -> Engine:
        shelf = Shelf(self.cache, disk.DATA_SHARE)

        def encode(stored: _Stored) -> list[tuple[Part, int]]:
            raw, parts = Raw(stored.features.get()["X"], *stored.rest.get()), []
            for block in encoding.blocks(raw, stored.key, self.block_bytes):
                layer = layers.as_layer(block)
                size = layers.size_of(layer)
                shared = (stored.features,) if block.X is raw.X else ()
                if shared:
                    del layer["X"]
                parts.append((Part((*shared, shelf.put(layers.owned(layer))), block.shape), size))
            return parts

        parts, size = [], 0
        for encoded in in_order(encode, _emptying(self.batches), self.lanes):
            parts += [part for part, _ in encoded]
            size += sum(part_size for _, part_size in encoded)
        pa.default_memory_pool().release_unused()  # The solver allocates elsewhere.
        size += _SOLVER_BYTES * encoding.outputs * sum(part.shape.rows for part in parts)
        if size > disk.DATA_SHARE * self.cache.budget:
            return DiskEngine(parts, self.cache, self.threads)
        return LocalEngine(layers.stacked([part.in_memory() for part in _emptying(parts)]), self.threads)


def _emptying(items: list[Any]) -> Iterator[Any]:
    """Yield the items in order, letting go of each."""
    items.reverse()
    while items:
        yield items.pop()


class _FileRows:
    """The raw batches of one file, on a worker."""

    def __init__(self, reading: Reading, source: Input) -> None:
        self.name = source.name
        self.messages: list[str] = []
        with located(self.name):
            batches: Iterator[Any] = reading.batches([source], 4 * layers.BLOCK_BYTES, self.messages)
            surveys, self.batches = zip(*map(reading.survey, batches), strict=True)
        self.survey: Survey = reduce(operator.add, surveys)

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return sum(sizeof(raw.X) for raw in self.batches)

    def findings(self) -> "_Findings":
        return _Findings(self.survey, [self.survey.rows], self.messages)


class _Findings:
    def __init__(self, survey: Survey, lengths: list[int], messages: list[str]) -> None:
        self.survey, self.lengths, self.messages = survey, lengths, messages

    def __add__(self, other: "_Findings") -> "_Findings":
        messages = list(dict.fromkeys(self.messages + other.messages))
        return _Findings(self.survey + other.survey, self.lengths + other.lengths, messages)


def _encoded(encoding: Encoding, key: int, file: _FileRows) -> Held:
    with located(file.name):
        blocks = [block for raw in file.batches for block in encoding.blocks(raw, key, layers.BLOCK_BYTES)]
    return Held(layers.as_layer(layers.stacked(blocks)))


class ClusterStore:
    """Each file is one partition, which a worker reads by its absolute path."""

    def __init__(self, inputs: Sequence[Input], workers: Workers) -> None:
        for source in (source for source in inputs if source.path is None):
            raise InputError(f"{source.name} cannot be read by the workers of a cluster. Save it as a file.")
        self.inputs, self.workers = [Input(Path(source.name).absolute()) for source in inputs], workers
        self.files: list[Remote] = []
        self.lengths: list[int] = []
        self.messages: list[str] = []

    def read(self, reading: Reading) -> Survey:
        sources = [(source,) for source in self.inputs]
        self.files = self.workers.start("read", partial(_FileRows, reading), sources)
        findings: _Findings = self.workers.add("survey", _FileRows.findings, [(file,) for file in self.files])
        self.lengths, self.messages = findings.lengths, findings.messages
        return findings.survey

    def engine(self, encoding: Encoding) -> Engine:
        starts = accumulate(self.lengths, initial=0)
        filled = [(start, file) for start, file, rows in zip(starts, self.files, self.lengths, strict=False) if rows]
        blocks = self.workers.start("encode", partial(_encoded, encoding), filled)
        self.files = []
        return ClusterEngine(self.workers, [(block,) for block in blocks])
