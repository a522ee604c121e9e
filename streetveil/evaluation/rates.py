"""Miss rates with their bounds."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

CONFIDENCE = 0.95


class Rate(NamedTuple):
    objects: int
    missed: int
    rate: float | None
    low: float
    high: float


def weighted_rate(
    is_missed: NDArray[np.bool_], weights: NDArray[Any], clusters: NDArray[Any], usual_effect: float = 1
) -> Rate:
    """Clopper and Pearson's bounds, on the number of independent objects that the sample is worth.

    That is fewer than were counted where weights differ, or misses come together in a cluster (Korn and Graubard).
    A sample without misses can't show how far they do, and takes `usual_effect` from a larger one.
    """
    if not len(weights):
        return Rate(0, 0, None, 0, 1)
    rate, effect = float(np.average(is_missed, weights=weights)), cluster_effect(is_missed, weights, clusters)
    one_each = _worth(np.bincount(np.unique(clusters, return_inverse=True)[1], weights))
    worth = _worth(weights) / effect if effect else max(_worth(weights) / usual_effect, one_each)
    missed, tail = rate * worth, (1 - CONFIDENCE) / 2
    low = betaincinv(missed, worth - missed + 1, tail) if is_missed.any() else 0
    high = 1 if is_missed.all() else betaincinv(missed + 1, worth - missed, 1 - tail)
    return Rate(len(weights), int(is_missed.sum()), rate, float(low), float(high))


def cluster_effect(is_missed: NDArray[np.bool_], weights: NDArray[Any], clusters: NDArray[Any]) -> float | None:
    """How many objects are worth one independent one; None where the sample can't tell."""
    if is_missed.all() or not is_missed.any() or len(np.unique(clusters)) < 2:
        return None
    rate = np.average(is_missed, weights=weights)
    errors = np.bincount(np.unique(clusters, return_inverse=True)[1], weights * (is_missed - rate)) / weights.sum()
    variance = (errors**2).sum() * len(errors) / (len(errors) - 1)
    return float(max(variance * _worth(weights) / (rate * (1 - rate)), 1))


def _worth(weights: NDArray[Any]) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def chance_of_a_miss(miss_rate: float, objects: float) -> float:
    """In an image with this many objects, if each is missed by itself."""
    return float(1 - (1 - miss_rate) ** objects)
