"""Where a Kronecker product is most wrong about softmax, and the exact curvature there.

A row's class curvature depends on the row only through its scores. So the product's error lies mostly in the
few directions of the present coefficients, where every pair of classes can be measured at little cost.
"""

from collections.abc import Callable

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sampling, sums
from schuss.solvers.default.hessian import Hessian, class_curvature_blocks
from schuss.solvers.objective import Objective

_MOST_CLASSES, _COLUMNS_PER_CLASS = 14, 4  # Its cost grows with the sixth power of the classes.
_ROWS_PER_ENTRY = 40


def correction(hessian: Hessian, objective: Objective, classes: Floats) -> Callable[[Floats], Floats] | None:
    """What to add to the solution with classes ⊗ A, as a function of the centred gradient."""
    k, coef = objective.outputs, hessian.params.copy()
    coef[:, -1] = 0
    if k > min(_MOST_CLASSES, objective.size / _COLUMNS_PER_CLASS) or not coef.any() or not objective.fit_intercept:
        return None
    sizes, turn = np.linalg.eigh(hessian.column_product(coef) @ coef.T)
    kept = sizes > 1e-6 * sizes[-1]
    basis = np.vstack((turn.T[kept] @ coef / np.sqrt(sizes[kept, None]), np.zeros(coef.shape[1])))
    basis[-1, -1] = 1
    view = sums.Projection(objective.widened(hessian.uncentred_step(basis[:-1].copy())))
    rows, share = hessian.rows, _ROWS_PER_ENTRY * k * len(basis) / max(hessian.rows.shape.rows, 1)
    rows = sampling.drawn(rows, share, 0) if share < 0.7 else rows
    products = rows.sum(sums.class_gram, view, "float64", objective.widened(hessian.params), passes=2 * k)
    exact = class_curvature_blocks(products / hessian.weight, k)
    columns, ridge = (
        hessian.column_product(basis) @ basis.T,
        np.kron(np.eye(k), (basis * objective.penalty.l2) @ basis.T),
    )
    exact += np.kron(np.full((k, k), 1 / k**2) + 1e-3 * classes, columns)  # The common shift, and a floor.
    try:
        change = np.linalg.inv(exact + ridge) - np.linalg.inv(np.kron(classes, columns) + ridge)
    except np.linalg.LinAlgError:
        return None
    return lambda gradient: (change @ (gradient @ basis.T).ravel()).reshape(k, -1) @ basis
