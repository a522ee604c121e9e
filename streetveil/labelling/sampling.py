"""Draws tiles so that each has a known chance, which lets an evaluation on them speak for all."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Indices

type Floats = NDArray[np.float64]

SHARES = {"disagreement": 0.5, "slice": 0.3, "random": 0.2}
BLIND_SHARE = 0.05


class Draw(NamedTuple):
    tiles: Indices
    probabilities: Floats
    reasons: list[str]
    is_blind: NDArray[np.bool_]


def draw(disagreement: Floats, rarity: Floats, count: int, random: np.random.Generator) -> Draw:
    """Takes each tile's merit on two grounds. A ground with too few tiles passes its share on to the next."""
    count, left_over, parts = min(count, len(rarity)), 0.0, []
    room = np.ones(len(rarity))
    for share, merit in zip(SHARES.values(), (disagreement, rarity, np.ones(len(rarity))), strict=True):
        parts.append(_spread(share * count + left_over, merit, room))
        left_over, room = left_over + share * count - parts[-1].sum(), room - parts[-1]
    # Every tile needs some chance, or nothing could be said of it; the random share gives that.
    chances = np.column_stack(parts)
    # Systematic sampling: the chances are laid end to end in any order, and a pointer falls at each whole step.
    order = random.permutation(len(chances))
    places = np.cumsum(chances[order]).searchsorted(random.random() + np.arange(count)).clip(max=chances.size - 1)
    tiles, reasons = order[places // len(SHARES)], places % len(SHARES)
    is_blind = random.permutation(count) < np.ceil(BLIND_SHARE * count)
    return Draw(tiles, chances.sum(1)[tiles].clip(max=1), [list(SHARES)[reason] for reason in reasons], is_blind)


def _spread(total: float, merit: Floats, room: Floats) -> Floats:
    """Chances in proportion to merit, none above its room, that sum to `total` if the room allows."""
    (rows,), chances = np.nonzero((merit > 0) & (room > 1e-12)), np.zeros(len(merit))
    rows = rows[np.argsort(room[rows] / merit[rows])]
    # The sum that is reached as each in turn becomes full.
    scales = room[rows] / merit[rows]
    sums = np.cumsum(room[rows]) + scales * (merit[rows].sum() - np.cumsum(merit[rows]))
    chances[rows] = np.minimum(np.interp(total, np.r_[0, sums], np.r_[0, scales]) * merit[rows], room[rows])
    return chances
