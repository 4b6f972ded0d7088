"""Files as the `X` of a fit or a prediction."""

import os
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

from schuss.errors import InputError
from schuss.tables.inputs import Input, Pattern, find_inputs
from schuss.tables.options import ReadOptions
from schuss.training.from_files.budget import default_budget, parse_budget

Column = str | int | None

_LIBSVM_SUFFIXES = (".svm", ".libsvm", ".svmlight")


class Files:
    """CSV, Parquet, JSON Lines, Excel or LIBSVM files of any size, to pass to `fit`, `predict` or `score`.

    Parameters
    ----------
    paths : path, glob, or list of them
    target, weight, offset, exposure : column name or position
        A fit on a table needs `target`. Later calls default to the columns of the fit.
        An exposure, such as the time at risk in a Poisson model, gives an offset of its logarithm.
    memory : str or int
        The budget, such as "1GB"; by default half of the free memory. Larger data goes to a cache on disk.
    cache_dir : path
        The folder for that cache.
    checkpoint : path
        A file that follows the fit, so that the same call resumes after a crash. It is removed at the end.
    scheduler : str
        The address of a Dask scheduler. Its workers read the files, one each at a time, and keep the data.
    first_index : 0 or 1
        The index of a LIBSVM file's first column. By default 1, unless 0 occurs.
    **read_options
        format, separator, header, skip_rows, decimal, date_order, quote, encoding or sheet.
    """

    def __init__(
        self,
        paths: Pattern | Sequence[Pattern],
        target: Column = None,
        *,
        weight: Column = None,
        offset: Column = None,
        exposure: Column = None,
        memory: str | float | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        scheduler: str | None = None,
        first_index: int | None = None,
        **read_options: Any,
    ) -> None:
        known = [field.name for field in fields(ReadOptions)]
        for name in read_options.keys() - known:
            raise InputError(f"Files has no option {name!r}. Its options for reading are {', '.join(known)}.")
        if offset is not None and exposure is not None:
            raise InputError("Give --offset or --exposure, not both. An exposure is an offset of its logarithm.")
        self.paths, self.target, self.weight = paths, target, weight
        self.offset, self.exposure = offset, exposure
        self.memory = None if memory is None else parse_budget(memory)
        self.cache_dir, self.checkpoint, self.scheduler = cache_dir, checkpoint, scheduler
        self.first_index = first_index
        self.format = read_options.pop("format", None)
        self.options = ReadOptions(None if self.format == "libsvm" else self.format, **read_options)

    def __repr__(self) -> str:
        return f"Files({self.paths!r}, target={self.target!r})"

    @cached_property
    def inputs(self) -> list[Input]:
        return find_inputs(self.paths)

    @cached_property
    def is_libsvm(self) -> bool:
        from schuss.tables.libsvm import looks_like_libsvm

        first = self.inputs[0]
        if self.format is not None:
            return bool(self.format == "libsvm")
        if first.suffix in (".npz", ".npy", ".mat"):
            raise InputError(f"{first.name} holds whole arrays, which cannot be streamed. Load it, and pass X and y.")
        return first.suffix in _LIBSVM_SUFFIXES or looks_like_libsvm(first.head(1 << 16))

    def budget(self) -> int:
        return self.memory or default_budget()
