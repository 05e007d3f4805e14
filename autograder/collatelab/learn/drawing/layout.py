"""Where to put a graph's nodes, without a random number."""

import numpy as np

MAX_NODES = 150
ROUNDS = 150


def place_nodes(count: int, edges: np.ndarray) -> np.ndarray:
    """Positions `[count, 2]` between -1 and 1, for `edges [2, E]`. A huge graph is a circle."""
    angles = 2 * np.pi * np.arange(count) / max(count, 1)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    if count < 2 or count > MAX_NODES:
        return circle * (count > 1)

    hops = _hops(count, edges)
    # Classical scaling gives a start, and a nudge parts the twins that it puts on one spot.
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-0.5 * centring @ hops**2 @ centring)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1])) + 0.1 * circle
    # Stress majorisation then brings each distance close to its number of hops.
    weights = (1 - np.eye(count)) / np.maximum(hops, 1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights, rcond=1e-10)
    for _ in range(ROUNDS):
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        pull = weights * hops / np.maximum(distances, 1e-6)
        points = inverse @ (np.diag(pull.sum(1)) - pull) @ points
    points -= (points.max(0) + points.min(0)) / 2
    return points / max(np.abs(points).max(), 1.5)


def _hops(count: int, edges: np.ndarray) -> np.ndarray:
    """Shortest paths, with separate pieces a little further apart than any joined pair."""
    hops = np.full((count, count), np.inf)
    hops[edges[0], edges[1]] = hops[edges[1], edges[0]] = 1
    np.fill_diagonal(hops, 0)
    for via in range(count):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    return np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 1)
