"""Which coefficients the data determine, where some columns are combinations of others."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from schuss.data.block import Floats, Indices
from schuss.data.moments import Moments
from schuss.training.statistics.whitening import Whitening

_INVOLVED = 1e-7


class Aliasing(NamedTuple):
    free: Indices  # Columns that span the design, with none to spare.
    undetermined: NDArray[np.bool_]  # An entry per column, and one for the intercept.
    levels: Indices  # Indicators of all levels of a category, which together repeat the intercept.
    averaging: Floats  # From the levels' coefficients to the mean of each one's category.
    shares: Floats  # The levels' means.

    @classmethod
    def none(cls, size: int) -> "Aliasing":
        return cls(np.arange(size), np.zeros(size + 1, bool), np.empty(0, np.intp), np.empty((0, 0)), np.empty(0))

    def centred(self, params: Floats) -> Floats:
        """The same predictions, with each category's coefficients adding up to zero."""
        shift, params = params[..., self.levels] @ self.averaging, params.copy()
        params[..., self.levels] -= shift
        params[..., -1] += shift @ self.shares
        return params

    def against_commonest(self) -> "Aliasing":
        """Measure each level from its category's most frequent one, not from their mean."""
        members = self.averaging > _INVOLVED
        commonest = np.argmax(members * self.shares[:, None], axis=0)
        return self._replace(averaging=np.eye(len(members))[:, commonest])

    def among(self, counted: NDArray[np.bool_]) -> "Aliasing":
        """Take each category's mean over the `counted` levels only."""
        members = (self.averaging > _INVOLVED) & counted[:, None]
        return self._replace(averaging=members / np.maximum(members.sum(axis=0), 1))


def find_aliasing(design: Whitening, moments: Moments, intercept: bool) -> Aliasing:
    size, null = len(design.scale), design.null
    if not null.size:
        return Aliasing.none(size)
    spare = linalg.qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    involved = np.flatnonzero(np.linalg.norm(null, axis=1) > _INVOLVED)
    basis = np.linalg.qr(null[involved] * design.scale[involved, None])[0]
    projector, share = basis @ basis.T, moments.mean[involved]
    # Projecting onto a category's one dependency averages its levels, and touches nothing else.
    own = np.diag(projector)[:, None]
    averages = (np.minimum(np.abs(projector), np.abs(projector - own)) < _INVOLVED).all(axis=1)
    is_level = averages & (np.abs(projector.sum(axis=1) - 1) < 1e-5) & intercept
    is_level &= np.abs(moments.variance[involved] - share * (1 - share)) < 1e-9
    is_level &= np.abs(projector @ share - own[:, 0]) < _INVOLVED  # Their shares add up to 1.
    undetermined, others = np.zeros(size + 1, bool), involved[~is_level]
    undetermined[others] = True
    centre = (moments.mean * design.scale)[others] * intercept
    undetermined[-1] = np.linalg.norm(centre @ null[others]) > _INVOLVED * (1 + np.linalg.norm(centre))
    averaging = projector[np.ix_(is_level, is_level)]
    return Aliasing(np.delete(np.arange(size), spare), undetermined, involved[is_level], averaging, share[is_level])
