"""Counts of distinct strings that add up over batches in bounded memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables import limits
from schuss.tables.arrow import Array, factorise, from_numpy, subset, texts, to_numpy
from schuss.tables.cells import fold


@dataclass(frozen=True)
class Tally:
    """Distinct strings and the number of rows with each."""

    values: Array = field(default_factory=lambda: texts([]))
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, values: Array, counts: NDArray[Any]) -> "Tally":
        """Add up the counts of equal strings."""
        distinct, codes = factorise(values)
        totals = np.bincount(codes, counts, len(distinct)).astype(np.int64)
        return cls(distinct, totals).where(totals > 0)

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: "Tally") -> "Tally":
        if not len(other):
            return self
        both = Tally.of(pa.concat_arrays([self.values, other.values]), np.append(self.counts, other.counts))
        return both.most_common(limits.MAX_COUNTED)

    def where(self, mask: NDArray[np.bool_]) -> "Tally":
        """The entries where the mask holds."""
        return Tally(subset(self.values, mask), self.counts[mask])

    def sorted(self) -> "Tally":
        """The entries in alphabetical order."""
        order = pc.sort_indices(self.values)
        return Tally(self.values.take(order), self.counts[to_numpy(order)])

    def most_common(self, limit: int) -> "Tally":
        """At most `limit` entries. Ties go out together, so the order of the rows cannot matter."""
        if len(self) <= limit:
            return self
        return self.where(self.counts > np.partition(self.counts, -limit - 1)[-limit - 1])

    def respelt(self, merged: "Tally") -> list[str]:
        """The strings that `with_spellings_merged` took into others."""
        if len(merged) == len(self):
            return []
        return list(self.where(~to_numpy(pc.is_in(self.values, merged.values))).sorted().values.to_pylist())

    def with_spellings_merged(self) -> "Tally":
        """One entry for the spellings of a value, under the most common of them.

        Letter case does tell short codes apart (AA, Aa, aa), if each is too common to be a slip.
        """
        keys, groups = factorise(fold(self.values))
        if len(keys) == len(self):
            return self
        names, leader = self.values, np.arange(len(self))
        shared = np.flatnonzero(np.bincount(groups)[groups] > 1)
        spellings = zip(-self.counts[shared], names.take(from_numpy(shared)).to_pylist(), shared, strict=True)
        leaders: dict[int, tuple[np.intp, str]] = {}
        for _, name, position in sorted(spellings):
            top, top_name = leaders.setdefault(groups[position], (position, name))
            is_code = len(name) <= 2 and name.lower() == top_name.lower()
            if not (is_code and self.counts[position] >= max(2, self.counts[top] / 20)):
                leader[position] = top
        return Tally.of(names.take(from_numpy(leader)), self.counts)
