"""The two rewards, for the built-in simulator and for Unity. `speed` is forward speed in m/s."""

from trundle.core.portable import portable


@portable
def line_reward(column: float | None, speed: float) -> float:
    """For a car still on the course. `column` is None or NaN where no line is seen."""
    if column is None or not speed > 0.0:
        return 0.0
    if 64 <= column <= 96:
        return 2.0 + speed
    return 1.0 + speed / 2.0 if 32 <= column <= 128 else 0.0


@portable
def donkey_reward(cte: float, speed: float, max_cte: float, over: bool, hit: bool) -> float:
    """gym-donkeycar's. `cte` is positive right of its path; `over` says that the episode has failed."""
    if over or cte > max_cte:
        return -1.0
    if hit:
        return -2.0
    return (1.0 - abs(cte) / max_cte) * speed if speed > 0.0 else speed
