"""LIBSVM (svmlight) text: `label index:value index:value ...`, one row a line."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.errors import InputError
from schuss.tables.inputs import Input
from schuss.threads import in_threads, thread_count

if TYPE_CHECKING:
    from schuss.kernels.parse_libsvm import FaultyText, Parsed

MAX_INDEX = 100_000_000
MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 2 * 2**20

_FIELD = re.compile(rb"[^ \t\r\n]{0,40}")
_LABEL = re.compile(rb"[-+]?\.?\d[-+.,\deE]*")
_PAIR = re.compile(rb"(qid|\d+):[^\s:;,]*(,\d+)?")
_FAULTS = {
    "LABEL": "the label {field} is not a number. A row starts with one number; lists of labels are not read",
    "NO_LABEL": "the row starts with {field} and has no label",
    "PAIR": "{field} is not of the form index:value",
    "VALUE": "the value in {field} is not a finite number with a decimal point",
    "ORDER": "{field} repeats an index or is out of order. Indices must increase along a line",
    "LOW_INDEX": "{field} has index 0, but the model's columns are numbered from 1. "
    "If the training file counts from 0 too, say so with --first-index 0 when you fit",
    "HIGH_INDEX": f"the index in {{field}} is above the limit of {MAX_INDEX:,}",
    "OVERFLOW": "{field} is too large for a 64-bit float",
}


class Rows(NamedTuple):
    """Rows of a LIBSVM file. Column 0 of the CSR matrix `X` holds the first index."""

    X: Any
    y: NDArray[np.float64]


def looks_like_libsvm(head: bytes) -> bool:
    """Tell from a file's first bytes whether it is LIBSVM text rather than a delimited table."""
    for line in head.removeprefix(codecs.BOM_UTF8).splitlines():
        fields = line.partition(b"#")[0].split()
        if fields and _LABEL.fullmatch(fields[0]):
            del fields[0]
        elif len(fields) > 2 and not _PAIR.fullmatch(fields[0]) and all(map(_PAIR.fullmatch, fields[1:3])):
            continue  # A mistyped label, or a name and two times of day.
        if fields:  # A row may be a label alone, which settles nothing.
            return all(_PAIR.fullmatch(field) for field in fields[:3])
    return False


def libsvm_batches(
    sources: Sequence[Input],
    *,
    first_index: int,
    width: int | None = None,
    need_labels: bool = True,
    batch_bytes: int = 8 * BLOCK_BYTES,
    n_jobs: int | None = None,
) -> Iterator[Rows]:
    """Yield the rows in order, about `batch_bytes` of text at a time.

    `width` fixes the number of columns: later ones are dropped, as a model has no weight for them.
    Without it each batch is as wide as its highest index. With `need_labels=False`, a row that has no
    label gets NaN.
    """
    blocks = _parsed_blocks(sources, first_index, need_labels, n_jobs)
    while batch := list(islice(blocks, max(1, batch_bytes // BLOCK_BYTES))):
        yield _joined(batch, width)


def _joined(blocks: list["Parsed"], width: int | None) -> Rows:
    """Join blocks, emptying the list on the way so that the rows are never in memory twice."""
    from scipy.sparse import csr_array

    labels = np.concatenate([block.labels for block in blocks])
    stored = sum(len(block.values) for block in blocks)
    index_type = np.int32 if max(stored, len(labels)) < 2**31 else np.int64
    values, indices = np.empty(stored), np.empty(stored, index_type)
    indptr = np.zeros(len(labels) + 1, index_type)
    rows, needed = len(labels), 1
    while blocks:
        block = blocks.pop()
        first_row, first_value = rows - len(block.labels), stored - len(block.values)
        values[first_value:stored] = block.values
        indices[first_value:stored] = block.indices
        np.add(block.indptr[1:], first_value, out=indptr[first_row + 1 : rows + 1], dtype=index_type)
        needed = max(needed, int(block.indices.max(initial=0)) + 1)
        rows, stored = first_row, first_value
    X = csr_array((values, indices, indptr), shape=(len(labels), max(needed, width or 0)))
    X.has_canonical_format = True
    return Rows(X if width is None or needed <= width else X[:, :width], labels)


def _parsed_blocks(
    sources: Sequence[Input], first_index: int, need_labels: bool, n_jobs: int | None
) -> Iterator["Parsed"]:
    from schuss.kernels.parse_libsvm import FaultyText, parse_lines

    if first_index not in (0, 1):
        raise InputError(f"first_index must be 0 or 1, not {first_index!r}.")

    def parse(text: bytes) -> "Parsed | FaultyText":
        try:
            return parse_lines(text, first_index, MAX_INDEX, need_labels)
        except FaultyText as faulty:
            return faulty

    threads, empty = thread_count(n_jobs), True
    for source in sources:
        with source.open() as stream:
            texts, lines = _whole_lines(stream), 0
            while some := list(islice(texts, threads)):
                for text, block in zip(some, in_threads(parse, some, threads), strict=True):
                    if len(text) > MAX_LINE_BYTES:
                        raise InputError(
                            f"{source.name}, line {lines + 1:,}: "
                            f"the line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB."
                        )
                    if isinstance(block, FaultyText):
                        raise _explained(block, text, source.name, lines)
                    lines += block.lines
                    if len(block.labels):
                        empty = False
                        yield block
    if empty:
        raise InputError(f"There are no rows in {', '.join(source.name for source in sources)}.")


def _whole_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Cut a stream into blocks at line ends. A line past the limit comes out unfinished."""
    pending = [stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)]
    while block := stream.read(BLOCK_BYTES):
        # A return in the last byte may be half of a CRLF.
        cut = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if cut or len(pending) * BLOCK_BYTES > MAX_LINE_BYTES:
            yield b"".join([*pending, memoryview(block)[:cut]])
            pending = []
        pending.append(block[cut:])
    yield b"".join(pending)


def _explained(faulty: "FaultyText", text: bytes, name: str, earlier_lines: int) -> InputError:
    line = earlier_lines + len((text[: faulty.position] + b".").splitlines())
    field = _FIELD.match(text, faulty.position)[0]  # type: ignore[index]
    cause = _FAULTS[faulty.fault.name].format(field=repr(field.decode(errors="replace")))
    if b"\0" in field:
        cause = "this is not plain text. Save the file as UTF-8"
    return InputError(f"{name}, line {line:,}: {cause}.")
