"""Coordinate descent on the quadratic model of an L1-penalised objective. It never touches the data."""

from typing import Any

from schuss.formulas.penalties import soft_threshold
from schuss.kernels.compiler import kernel, once
from schuss.kernels.elementary import callable_in_kernels

Array = Any


@once
def coordinate_sweeps() -> Any:
    """Minimise g·δ + δᵀBδ/2 + Σ l1·|x + δ| in place in `x`. Return the last sweep's gain and the total.

    B = classes ⊗ A + diag(l2) + U·diag(signs)·Uᵀ, where A is `gram` on the first columns and `diagonal` on the
    rest. `curvature` is B's diagonal. `moved` holds A·δ per class and `along` holds signs·Uᵀδ, both kept up to date.
    """
    shrink = callable_in_kernels(soft_threshold)

    def coordinate_sweeps(
        x: Array, origin: Array, gradient: Array, l1: Array, l2: Array, classes: Array, gram: Array,
        diagonal: Array, U: Array, signs: Array, curvature: Array, moved: Array, along: Array,
        sweeps: int, tolerance: float,
    ) -> tuple[float, float]:  # fmt: skip
        outputs, size = x.shape
        gain = total = 0.0
        for _ in range(sweeps):
            gain = 0.0
            for j in range(size):
                for c in range(outputs):
                    slope = gradient[c, j] + l2[j] * (x[c, j] - origin[c, j])
                    for other in range(outputs):
                        slope += classes[c, other] * moved[other, j]
                    for r in range(len(signs)):
                        slope += U[c, j, r] * along[r]
                    new = shrink(x[c, j] * curvature[c, j] - slope, l1[j]) / curvature[c, j]
                    change = new - x[c, j]
                    if change == 0:
                        continue
                    gain += 0.5 * curvature[c, j] * change * change
                    x[c, j] = new
                    for r in range(len(signs)):
                        along[r] += change * signs[r] * U[c, j, r]
                    if j < len(gram):
                        for i in range(len(gram)):
                            moved[c, i] += change * gram[j, i]
                    else:
                        moved[c, j] += change * diagonal[j]
            total += gain
            if gain <= tolerance * total:
                break
        return gain, total

    return kernel(coordinate_sweeps)
