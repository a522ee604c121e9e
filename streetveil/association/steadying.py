"""One camera's leg of a run: steadies its track, fills in its angles, and says how far each can be trusted.

Errors here are those between neighbouring frames. The slow drift of a receiver moves them all alike, and is harmless.
"""

import numpy as np
from scipy import ndimage

from streetveil.association.fixes import Fixes
from streetveil.geometry.world import Floats

_SURVEYED_ERROR_M, _SURVEYED_ERROR_DEG = 0.03, 0.1
_CONSUMER_ERROR_M, _CONSUMER_ERROR_DEG = 1.0, 4.0
_LEVEL_ERROR_DEG, _STANDING_ERROR_DEG = 2.5, 20.0
# The magnetic declination is not known. It is under twice this in most inhabited regions.
_DECLINATION_ERROR_DEG = 10.0
PRECISE_M = 0.3
"""A track worse than this is smoothed, and its altitudes are left out."""
_FITTED_FRAMES = 3
_ERROR_LEFT_BY_FIT = 0.5
_MOST_SHIFT_ERRORS = 3
_MOVING_FROM_ERRORS = 3
_NOISE_FRAMES = 21


def steady(fixes: Fixes, camera_yaw_deg: float) -> None:
    """`camera_yaw_deg` is clockwise from the direction of travel, for frames without a heading."""
    time_s, is_surveyed = fixes["time_s"], fixes["is_surveyed"]
    axes = fixes["east_m"], fixes["north_m"]
    noise_m = np.hypot(*(_noise(axis, time_s) for axis in axes)) / np.sqrt(2)
    # Full poses are as good as their track is smooth, unless they say otherwise.
    usual_m = np.maximum(noise_m, np.where(is_surveyed, _SURVEYED_ERROR_M, _CONSUMER_ERROR_M))
    error_m = _filled(fixes["position_error_m"], usual_m)
    is_rough = error_m > PRECISE_M

    travelled_m = []
    for axis in axes:
        shift_m, span_m = _line_fit(axis, time_s)
        # A line cuts corners, so it may move a fix no further than noise could have.
        axis += is_rough * shift_m.clip(-_MOST_SHIFT_ERRORS * noise_m, _MOST_SHIFT_ERRORS * noise_m)
        travelled_m.append(span_m)
    fixes["position_error_m"] = np.where(is_rough, np.maximum(error_m * _ERROR_LEFT_BY_FIT, PRECISE_M), error_m)
    has_height = np.isfinite(fixes["up_m"]) & ~is_rough
    fixes["up_m"] = _between(fixes["up_m"], has_height, time_s) if has_height.any() else 0

    is_moving = np.hypot(*travelled_m) > _MOVING_FROM_ERRORS * np.maximum(error_m, PRECISE_M)
    course_deg = np.degrees(np.arctan2(travelled_m[0], travelled_m[1])) + camera_yaw_deg
    _steady_angles(fixes, np.where(is_moving, course_deg, np.nan), is_surveyed & ~is_rough)


def _steady_angles(fixes: Fixes, course_deg: Floats, is_precise: np.typing.NDArray[np.bool_]) -> None:
    time_s, stated_deg = fixes["time_s"], fixes["heading_error_deg"].astype(np.float64)
    has_heading, has_pitch = np.isfinite(fixes["heading_deg"]), np.isfinite(fixes["pitch_deg"])
    heading_deg = _filled(fixes["heading_deg"], course_deg)
    is_known = np.isfinite(heading_deg)
    heading_deg[is_known] = np.unwrap(heading_deg[is_known], period=360)
    # A camera that stops keeps the heading that it had, and one that never moves is taken to be fixed.
    heading_deg = _between(heading_deg, is_known, time_s) if is_known.any() else np.zeros(len(fixes))

    usual_deg = np.where(is_precise, _SURVEYED_ERROR_DEG, _CONSUMER_ERROR_DEG)
    error_deg = _filled(stated_deg, np.maximum(usual_deg, _noise(heading_deg, time_s)))
    error_deg = np.hypot(error_deg, _DECLINATION_ERROR_DEG * fixes["heading_is_magnetic"])
    turn_deg = np.abs(np.gradient(heading_deg)) if len(fixes) > 1 else 0
    guessed_deg = np.hypot(np.where(is_known, _CONSUMER_ERROR_DEG, _STANDING_ERROR_DEG), turn_deg)
    fixes["heading_deg"] = heading_deg % 360
    fixes["heading_error_deg"] = np.hypot(np.where(has_heading, error_deg, guessed_deg), fixes["lens_error_deg"])

    for angle in ("pitch_deg", "roll_deg"):
        fixes[angle] = _filled(fixes[angle], 0)
    usual_deg = np.maximum(np.minimum(usual_deg, _LEVEL_ERROR_DEG), _noise(fixes["pitch_deg"], time_s))
    tilt_deg = np.where(has_pitch, _filled(stated_deg, usual_deg), _LEVEL_ERROR_DEG)
    fixes["tilt_error_deg"] = np.hypot(tilt_deg, fixes["lens_error_deg"] / 2)


def _filled(values: Floats, others: Floats | float) -> Floats:
    return np.where(np.isfinite(values), values, others).astype(np.float64)


def _between(values: Floats, is_known: np.typing.NDArray[np.bool_], time_s: Floats) -> Floats:
    return np.interp(time_s, time_s[is_known], values[is_known])


def _noise(values: Floats, time_s: Floats) -> Floats:
    """The standard deviation near each value, from how far it lies off the line between its neighbours."""
    if len(values) < 3:
        return np.zeros(len(values))
    share = (time_s[1:-1] - time_s[:-2]) / np.maximum(time_s[2:] - time_s[:-2], 1e-9)
    off_line = np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2]))
    # For even steps, the median of that distance is 0.83 standard deviations.
    return np.asarray(np.pad(ndimage.median_filter(off_line, _NOISE_FRAMES, mode="reflect"), 1, "edge") / 0.83)


def _line_fit(values: Floats, time_s: Floats) -> tuple[Floats, Floats]:
    """A line through each value's neighbours: how far from the value it passes, and how far it travels among them."""
    count, sum_t, sum_tt, sum_v, sum_tv = np.ones(len(values)), *np.zeros((4, len(values)))
    for step in range(1, min(_FITTED_FRAMES + 1, len(values))):
        gap_s, change = time_s[step:] - time_s[:-step], values[step:] - values[:-step]
        for side, sign in ((slice(None, -step), 1), (slice(step, None), -1)):
            count[side] += 1
            sum_t[side] += sign * gap_s
            sum_v[side] += sign * change
            sum_tt[side] += gap_s**2
            sum_tv[side] += gap_s * change
    variance = np.maximum(sum_tt / count - (sum_t / count) ** 2, 1e-12)
    speed = (sum_tv - sum_t * sum_v / count) / count / variance
    return (sum_v - speed * sum_t) / count, speed * np.sqrt(12 * variance)
