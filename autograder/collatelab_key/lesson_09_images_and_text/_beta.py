"""Whether weights come from Beta(alpha, alpha), with a proven limit on false alarms.

Of `n` right draws, the share in a range lies a divergence `d` or more to one side of the true share
with a chance of at most `exp(-n * d)`. That is Chernoff's bound, which holds for any `n`.
"""

import itertools
import math
from functools import cache

import numpy as np

FALSE_ALARMS = 1e-9  # at most, for one set of right weights
_PRECISION = 1e-3  # the contract lets a weight be this far from its draw
_EDGES = (-math.inf, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, math.inf)
_RANGES = list(itertools.combinations(_EDGES, 2))


def misfit(weights: np.ndarray, alpha: float) -> str | None:
    """The range whose share is furthest from the right one, if chance cannot explain it."""
    if not np.isfinite(weights).all():
        return f"With alpha={alpha}, some of your weights are not finite."
    shares = {(a, b): float(np.mean((a < weights) & (weights <= b))) for a, b in _RANGES}
    divergences = {each: _divergence(share, *each, alpha) for each, share in shares.items()}
    low, high = max(divergences, key=divergences.__getitem__)
    if len(weights) * divergences[low, high] < math.log(2 * len(_RANGES) / FALSE_ALARMS):
        return None
    return (
        f"With alpha={alpha}, {shares[low, high]:.1%} of your weights lie {_range(low, high)}. "
        f"Beta(alpha, alpha) puts about {below(high, alpha) - below(low, alpha):.1%} there."
    )


@cache
def below(limit: float, alpha: float) -> float:
    """The share of the distribution below `limit`. Half of it is below 0.5."""
    if math.isinf(limit):
        return float(limit > 0)
    steps = np.linspace(0.5, limit, 20_001)
    middles = (steps[1:] + steps[:-1]) / 2
    scale = math.exp(math.lgamma(2 * alpha) - 2 * math.lgamma(alpha))
    return 0.5 + scale * float(np.mean((middles * (1 - middles)) ** (alpha - 1))) * (limit - 0.5)


def _divergence(share: float, low: float, high: float, alpha: float) -> float:
    """Kullback and Leibler's, from the nearest share that right weights could have."""
    least = below(high - _PRECISION, alpha) - below(low + _PRECISION, alpha)
    most = below(high + _PRECISION, alpha) - below(low - _PRECISION, alpha)
    nearest = min(max(share, least), most)
    return sum(a * math.log(a / b) for a, b in ((share, nearest), (1 - share, 1 - nearest)) if a)


def _range(low: float, high: float) -> str:
    if math.isinf(low):
        return f"at or below {high}"
    return f"above {low}" if math.isinf(high) else f"between {low} and {high}"
