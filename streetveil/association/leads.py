"""Where paths lead in the frames in which they have no sure sighting."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.association.sightings import Sightings
from streetveil.association.tracks import Paths
from streetveil.association.views import Views
from streetveil.geometry.boxes import Indices
from streetveil.geometry.columns import Columns
from streetveil.geometry.world import Floats, lengths, unit

REACHED_FRAMES = 8
"""To each side, for each camera."""
_LEAST_WIDTH_PX = 7
_LEAST_RANGE_M = 0.1


@dataclass(frozen=True)
class Leads(Columns):
    """Grouped by seed. All are the same number of frames from theirs."""

    seed: Indices
    view: Indices
    share: Floats
    """The path's probability."""
    is_likeliest: NDArray[np.bool_]
    is_lone: NDArray[np.bool_]
    """No second view bears the seed out."""
    point: Floats
    covariance: Floats
    ray: Floats
    range_m: Floats
    size_rad: Floats
    turn_cosine: Floats
    """Between this view's ray and the seed's."""


def leads_at(views: Views, sightings: Sightings, paths: Paths, offset: int, is_wanted: NDArray[np.bool_]) -> Leads:
    """Of all the sightings on a path, only the nearest to a frame speaks for it there, or of two the earlier.

    `is_wanted` is by view.
    """
    reach = paths.links.shape[1] // 2
    is_nearer = np.abs(np.arange(-reach, reach + 1) - offset + 0.25) < abs(offset - 0.25)
    is_wanted = is_wanted.take(sightings.view[paths.seed] + offset, mode="clip")
    (speaking,) = np.nonzero(is_wanted & ~(paths.links[:, is_nearer] >= 0).any(1))
    predicted = paths[speaking].predict(views, sightings, offset)
    path = speaking[predicted.path]
    seed = paths.seed[path]
    sight = predicted.point - views.place[predicted.view]
    seed_sight = paths.state[path, :3] - views.place[sightings.view[seed]]
    range_m, ray = np.maximum(lengths(sight), _LEAST_RANGE_M), unit(sight)
    leads = Leads(
        seed=seed,
        view=predicted.view,
        share=paths.shares()[path],
        is_likeliest=paths.is_likeliest()[path],
        is_lone=(paths.links[path] >= 0).sum(1) == 1,
        point=predicted.point,
        covariance=predicted.covariance,
        ray=ray,
        range_m=range_m,
        size_rad=sightings.size_rad[seed] * (lengths(seed_sight) / range_m)[:, None],
        turn_cosine=np.einsum("ni,ni->n", ray, sightings.ray[seed]),
    )
    return leads[leads.size_rad[:, 0] * views.cameras.focal_px[leads.view, 0] >= _LEAST_WIDTH_PX]
