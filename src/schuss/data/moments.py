"""Weighted column statistics that can be merged across blocks."""

from dataclasses import dataclass

import numpy as np

from schuss.data.block import Floats, Indices


@dataclass(frozen=True, slots=True)
class Moments:
    """A constant column has `squares` of exactly zero, however it was split into blocks."""

    weight: float
    mean: Floats
    squares: Floats  # Σu·(x − mean)²
    present: Floats  # Σu over the rows where x ≠ 0

    @classmethod
    def about(cls, reference: Floats, weight: float, first: Floats, second: Floats, present: Floats) -> "Moments":
        """From sums of deviations from one of the rows, which avoids cancellation on offset columns."""
        shift = first / (weight or 1.0)
        return cls(weight, reference + shift, np.maximum(second - first * shift, 0.0), present)

    def __add__(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque."""
        if not self.weight:
            self, other = other, self
        weight = self.weight + other.weight
        share, apart = other.weight / (weight or 1.0), other.mean - self.mean
        squares = self.squares + other.squares + apart * apart * (self.weight * share)
        return Moments(weight, self.mean + apart * share, squares, self.present + other.present)

    def of(self, columns: Indices | slice) -> "Moments":
        return Moments(self.weight, self.mean[columns], self.squares[columns], self.present[columns])

    @property
    def variance(self) -> Floats:
        return self.squares / (self.weight or 1.0)

    def deviation(self) -> Floats:
        variance = self.variance
        return np.sqrt(variance, out=variance)

    def second_moment(self, centred: bool) -> Floats:
        return self.variance if centred else self.variance + self.mean * self.mean

    def penalty_scale(self) -> Floats:
        """√(variance / share of non-zero rows): the standard deviation, but about 1 for a rare indicator."""
        return np.sqrt(self.squares / np.where(self.present > 0, self.present, 1.0))
