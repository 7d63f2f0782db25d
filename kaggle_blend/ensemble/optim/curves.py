"""Functions of the models' mean score, from which a stack's nonlinear terms are built."""

from dataclasses import dataclass

import numpy as np

KNOT_QUANTILES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
RAMP_SCALE, GATE_SLOPE = 2.0, 3.0


@dataclass(frozen=True)
class Ramps:
    """A ramp from each knot to the next. Beyond the outer knots all is constant, so the stack goes on straight."""

    knots: tuple[float, ...]

    @classmethod
    def at_quantiles(cls, mean_score: np.ndarray, min_gap: float) -> "Ramps | None":
        """None if the scores hardly vary."""
        knots = np.quantile(mean_score, KNOT_QUANTILES)
        knots = knots[np.diff(knots, prepend=-np.inf) > max(min_gap, 1e-3 * (knots[-1] - knots[0]))]
        if len(knots) > 1:
            return cls(tuple(knots.tolist()))
        return None

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    def features(self, mean_score: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """`(size, rows)`, for `(1, rows)`."""
        knots = np.array(self.knots, mean_score.dtype)[:, None]
        ramps = np.subtract(mean_score, (knots[:-1] + knots[1:]) / 2, out=out)
        ramps *= RAMP_SCALE / np.diff(knots, axis=0)
        return ramps.clip(-RAMP_SCALE / 2, RAMP_SCALE / 2, out=ramps)

    def gate(self, mean_score: np.ndarray) -> np.ndarray:
        """From -1 to 1."""
        low, high = self.knots[0], self.knots[-1]
        return np.tanh((mean_score.clip(low, high) - self.knots[len(self.knots) // 2]) * (GATE_SLOPE / (high - low)))

    def slopes(self) -> np.ndarray:
        """`(segments, size)`: each feature's slope between each knot and the next."""
        return np.diag(RAMP_SCALE / np.diff(self.knots))


@dataclass(frozen=True)
class Bumps:
    """Gaussian bumps, which recipes in format 1 hold. Nothing is fitted with them: they can reverse the order."""

    knots: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.knots)

    def features(self, mean_score: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        distances = (mean_score - np.array(self.knots, mean_score.dtype)[:, None]) * self._inverse_width
        return np.exp(-np.minimum(distances * distances, 50), out=out)

    def gate(self, mean_score: np.ndarray) -> np.ndarray:
        return np.tanh((mean_score - self.knots[len(self.knots) // 2]) * self._inverse_width / 1.5)

    @property
    def _inverse_width(self) -> float:
        return 3 / (self.knots[-1] - self.knots[0])


Curve = Ramps | Bumps
