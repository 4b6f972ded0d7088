"""The elastic-net penalty."""

from dataclasses import dataclass

from schuss.formulas.primitives import Value, maximum, minimum, namespace, where


def soft_threshold(x: Value, threshold: Value) -> Value:
    """The proximal step of threshold·|x|: exactly zero within the threshold."""
    return x - minimum(maximum(x, -threshold), threshold)


@dataclass(frozen=True)
class Penalty:
    """Σⱼ l1ⱼ·|wⱼ| + l2ⱼ·wⱼ²/2, with one strength of each kind per column."""

    l1: Value
    l2: Value

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, scale: Value) -> "Penalty":
        return cls(alpha * l1_ratio * scale, alpha * (1 - l1_ratio) * scale * scale)

    def steepest(self, w: Value, gradient: Value) -> Value:
        """The smallest subgradient at `w`, given the gradient of all but the L1 term."""
        return where(w == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * namespace(w).sign(w))

    def l1_value(self, w: Value) -> Value:
        """One value per row of `w`."""
        return abs(w) @ self.l1
