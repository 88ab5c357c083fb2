"""A robot's speeds from its odometry, whose twist some drivers leave empty or give in the world's frame."""

import warnings

import numpy as np

_WINDOW_S = 0.1  # To each side: wide enough that jitter in the log times averages out.
_MOVED = 0.05  # m or rad. Less could be the noise of a robot that stands.


def body_speeds(times: np.ndarray, poses: np.ndarray, twists: np.ndarray, source: str) -> np.ndarray:
    """(messages, 2) m/s forward and rad/s to the left, from poses' x, y, yaw and twists' linear x, y, angular z."""
    speeds = twists[:, [0, 2]].copy()
    whole = np.isfinite(poses).all(axis=1)
    if not whole.any() or not np.ptp(times[whole]) > 0:
        return speeds
    place, yaw = poses[whole, 0] + 1j * poses[whole, 1], np.unwrap(poses[whole, 2])
    before, after = ((times + side * _WINDOW_S).clip(times[0], times[-1]) for side in (-1, 1))
    velocity, turn = (
        (np.interp(after, times[whole], series) - np.interp(before, times[whole], series)) / (after - before)
        for series in (place, yaw)
    )
    heading = np.exp(1j * np.interp(times, times[whole], yaw))
    stated = twists[:, 0] + 1j * np.nan_to_num(twists[:, 1])
    moved = np.abs(place - place[0]).max() > _MOVED
    # Medians, so that a jump in the pose does not decide.
    moving = np.isfinite(stated) & (np.abs(stated) > 0.1 * np.nan_to_num(np.abs(stated), posinf=0).max())
    if moved and moving.any():
        as_body, as_world = (np.abs(guess - velocity)[moving] for guess in (stated * heading, stated))
        telling = np.abs(heading[moving] - 1) > 0.05  # Facing along x, the two frames are one.
        if telling.any() and np.median(as_world[telling]) < 0.5 * np.median(as_body[telling]):
            warnings.warn(f"The {source} has its twist in the world's frame; it is turned to the body's.", stacklevel=2)
            speeds[:, 0] = (stated / heading).real
    empty = [moved and not np.nan_to_num(stated).any(), np.ptp(yaw) > _MOVED and not np.nan_to_num(twists[:, 2]).any()]
    if any(empty):
        warnings.warn(f"The {source} moves with no twist, so its speeds are taken from its poses.", stacklevel=2)
    return np.where(~np.isfinite(speeds) | empty, np.column_stack([(velocity / heading).real, turn]), speeds)
