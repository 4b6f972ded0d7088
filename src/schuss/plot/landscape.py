"""The objective over a plane of parameters, with the descent's path."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sampling
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.plot.axes import Axes, prepared
from schuss.plot.inputs import history_params, model_of, objective_of
from schuss.solvers.objective import Objective
from schuss.threads import single_threaded_blas
from schuss.training.spectrum import optimum_of

_MOST_ROWS = 5000
_MOST_PATH_POINTS = 200


class _Plane(NamedTuple):
    origin: Floats
    directions: Floats  # Two, each shaped like the parameters.
    path: Floats  # The records' coordinates.
    centre: Floats
    units: Floats  # How far each coordinate moves a typical score.
    labels: tuple[str, str]


class _Landscape(NamedTuple):
    across: Floats
    up: Floats
    heights: Floats
    path: Floats  # Two coordinates and the height of each record.
    labels: tuple[str, str, str]

    @property
    def levels(self) -> Floats:
        """Evenly spaced rings on a bowl, whatever its steepness."""
        shares = np.linspace(0.04, 1, 14) ** 2
        rings = np.unique(np.nanquantile(self.heights, np.append(0, shares)))
        return rings if len(rings) > 1 else rings[0] + np.array([0.0, 1.0])


def _own_plane(model: Model, objective: Objective, path: Floats) -> _Plane:
    """With two parameters, the axes are those parameters."""
    which = [1, 0] if objective.fit_intercept else [0, 1]
    names = [*(f"coefficient of {name}" for name in model.feature_names), "intercept"]
    units = np.append(np.sqrt(objective.moments.second_moment(objective.fit_intercept)), 1.0)[which]
    centre = optimum_of(objective).params if objective.loss.quadratic else path[-1]
    return _Plane(
        np.zeros(path.shape[1:]),
        np.eye(path.shape[2])[which, None, :],
        path[:, 0, which],
        centre[0, which],
        np.where(units > 0, units, 1.0),
        (names[which[0]], names[which[1]]),
    )


def _main_plane(objective: Objective, path: Floats) -> _Plane:
    """The plane through the last record that the path keeps closest to, in standardised columns."""
    centre = objective.moments.mean * objective.fit_intercept
    spread = np.sqrt(objective.moments.second_moment(objective.fit_intercept))
    spread = np.append(np.where(spread > 0, spread, 1.0), 1.0)
    moves = path - path[-1]
    moves[:, :, -1] += moves[:, :, :-1] @ centre
    moves = (moves * spread).reshape(len(path), -1)
    # Two faint rows settle the plane where the path is a line or a point.
    faint = 1e-9 * (np.abs(moves).max() or 1.0) * np.random.default_rng(0).standard_normal((2, *path.shape[1:]))
    faint[:, :, -1] *= objective.fit_intercept
    _, sizes, axes = np.linalg.svd(np.vstack((moves, faint.reshape(2, -1))), full_matrices=False)
    axes = axes[:2] * np.where(axes[:2] @ moves[0] > 0, -1, 1)[:, None]  # The path runs towards the upper right.
    directions = axes.reshape(2, *path.shape[1:]) / spread
    directions[:, :, -1] -= directions[:, :, :-1] @ centre
    first, second = (f"direction {k + 1} ({sizes[k] ** 2 / (sizes @ sizes):.1%})" for k in (0, 1))
    return _Plane(path[-1], directions, moves @ axes.T, np.zeros(2), np.ones(2), (first, second))


def _survey(fitted: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> _Landscape:
    model = model_of(fitted)
    path, objective = history_params(model), objective_of(model, X, y, sample_weight, offset)
    count = objective.outputs * (objective.size + objective.fit_intercept)
    if count < 2:
        raise InputError("A loss surface needs a model with at least two parameters, the intercept included.")
    path = path[np.unique(np.linspace(0, len(path) - 1, _MOST_PATH_POINTS).round().astype(np.intp))]
    own = count == 2 and objective.outputs == 1
    plane = _own_plane(model, objective, path) if own else _main_plane(objective, path)
    if (rows := objective.engine.shape.rows) > _MOST_ROWS:
        sample = sampling.drawn(objective.engine, _MOST_ROWS / rows, 0)
        objective = replace(objective, engine=sample)

    def heights(points: Floats) -> Floats:
        values = [objective.evaluate(plane.origin + np.tensordot(at, plane.directions, 1)).value for at in points]
        return np.where(np.isfinite(values), values, np.nan)

    reach = np.abs(plane.path - plane.centre).max(axis=0) * plane.units
    reach = 1.2 * np.maximum(reach, 0.6 * reach.max() or 1.0) / plane.units
    side = np.linspace(-1, 1, 41 if count < 2000 else 21)
    across, up = np.meshgrid(*(plane.centre[:, None] + reach[:, None] * side))
    with np.errstate(all="ignore"):
        grid, trail = heights(np.column_stack((across.ravel(), up.ravel()))), heights(plane.path)
    labels = (*plane.labels, "loss + penalty" if model.alpha else "loss")
    return _Landscape(across, up, grid.reshape(across.shape), np.column_stack((plane.path, trail)), labels)


def _draw_path(ax: Axes, path: Floats) -> None:
    ax.plot(*path.T, ".-", color="C3", linewidth=1.2, markersize=4, label="descent", zorder=10)
    for row, marker, size, label in ((0, "o", 7, "start"), (-1, "*", 12, "end")):
        style = {"markersize": size, "markerfacecolor": "white", "color": "black", "zorder": 11}
        ax.plot(*path[[row]].T, marker, label=label, **style)
    ax.legend(fontsize="small", loc="upper left")


def contours(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """The objective's contours and the path: above two parameters, in the path's two main directions."""
    with single_threaded_blas():
        land = _survey(model, X, y, sample_weight, offset)
    ax = prepared(ax, *land.labels[:2])
    from matplotlib.colors import BoundaryNorm

    colours = {"cmap": "YlGnBu_r", "norm": BoundaryNorm(land.levels, 256)}
    filled = ax.contourf(land.across, land.up, land.heights, land.levels, alpha=0.75, **colours)
    ax.contour(land.across, land.up, land.heights, land.levels[1:], colors="white", linewidths=0.5)
    ax.figure.colorbar(filled, ax=ax, label=land.labels[2], format="%.4g")
    _draw_path(ax, land.path[:, :2])
    return ax


def surface(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """`contours` in three dimensions: the surface and the path on it, above their shadows."""
    with single_threaded_blas():
        land = _survey(model, X, y, sample_weight, offset)
    ax = prepared(ax, *land.labels)
    low = np.nanmin(land.heights)
    # Steep walls, as of an exponential, are cut off, or they would flatten the part that the path crosses.
    top = min(np.nanmax(land.heights), max(low + 4 * (np.nanmax(land.path[:, 2]) - low), land.levels[-4]))
    floor = low - 0.5 * ((top - low) or 1.0)
    heights = np.fmin(land.heights, top)
    ax.computed_zorder = False
    ax.contour(land.across, land.up, land.heights, land.levels[1:], offset=floor, colors="0.45", linewidths=0.6)
    ax.plot(*land.path[:, :2].T, floor, color="C3", linewidth=1, alpha=0.6)
    ax.plot_surface(land.across, land.up, heights, cmap="YlGnBu_r", alpha=0.65, linewidth=0, zorder=5)
    _draw_path(ax, land.path)
    ax.set_zlim(floor, floor + 3 * (low - floor))
    ax.set_zticks([tick for tick in ax.get_zticks() if 0 <= tick <= ax.get_zlim()[1]])
    ax.locator_params(axis="x", nbins=5)
    ax.locator_params(axis="y", nbins=5)
    ax.tick_params(labelsize="small")
    ax.zaxis.labelpad = 8
    ax.view_init(elev=26, azim=-35)
    ax.set_box_aspect(None, zoom=0.88)
    return ax
