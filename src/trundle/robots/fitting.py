"""A robot's delay and limits, from the commands that it was sent and the speeds that it then measured."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from trundle.core.errors import UserError
from trundle.core.portable import Array

_SLICE_S = 0.01
_STRETCH = 150  # Slices that the model runs for, from a measured speed.
_MOST_STRETCHES = 200
_COMMAND_LIFE_S = 0.5
_LONGEST_DELAY_S = 1.0
_GAINS = (0.8, 0.9, 0.95, 1.0, 1.05, 1.1, 1.2)


class Trace(NamedTuple):
    times: Array
    speeds: Array
    """(times, 2) m/s and rad/s."""


class Fit(NamedTuple):
    delay: float
    max_speed: float
    reverse_speed: float
    max_turn: float
    acceleration: float
    turn_acceleration: float
    skid: float
    """The share by which it turns faster than it is ever told to."""
    error: float
    """The root mean square of what the model leaves unexplained, over the limits."""


class _Axis:
    """Speed or turn rate: it closes on the delayed command, within its bounds, at a steady rate."""

    def __init__(self, sent: Trace, measured: Trace, axis: int, name: str) -> None:
        values, asked = measured.speeds[:, axis], sent.speeds[:, axis]
        smooth = median_filter(values, 2 * round(0.2 / max(np.median(np.diff(measured.times)), 1e-3)) + 1)
        self.low, self.high = (_plateau(side) for side in (-smooth, smooth))
        self.span = max(self.low, self.high)
        starts = np.arange(sent.times[0] + _LONGEST_DELAY_S, sent.times[-1] - _STRETCH * _SLICE_S, _STRETCH * _SLICE_S)
        times = starts[:, None] + _SLICE_S * np.arange(_STRETCH + 1)
        last = np.searchsorted(sent.times, times, "right") - 1
        # Bases differ in how long they obey an old command, and a gap in the odometry says nothing.
        known = ((times - sent.times[last] < _COMMAND_LIFE_S) | (asked[last] == 0)).all(axis=1)
        known &= np.diff(np.searchsorted(measured.times, times[:, :: _STRETCH // 3]), axis=1).all(axis=1)
        self._actual = np.interp(times, measured.times, values)
        changes = np.ptp(np.interp(times, measured.times, smooth), axis=1) * known
        chosen = np.argsort(-changes)[:_MOST_STRETCHES]
        chosen = chosen[changes[chosen] > 0.25 * self.span]
        if self.span < 0.02 or not len(chosen):
            raise UserError(
                f"the robot's {name} changes too seldom under its commands; record it starting and stopping sharply, "
                "and turning both ways, at full speed"
            )
        self._times, self._actual = times[chosen], self._actual[chosen]
        self._sent_at, self._asked = sent.times, asked

    def errors(self, delays: Array, ramps: Array) -> Array:
        """(delays, ramps) mean squares, over the span's."""
        return np.min([self._errors(delays, ramps, gain) for gain in _GAINS], axis=0)

    def _errors(self, delays: Array, ramps: Array, gain: float) -> Array:
        asked = np.clip(gain * self._asked, -self.low, self.high)
        total = np.r_[0.0, np.cumsum(asked[:-1] * np.diff(self._sent_at))]
        targets = np.diff(np.interp(self._times - delays[:, None, None], self._sent_at, total)) / _SLICE_S
        most = ramps[:, None] * _SLICE_S
        speeds, squares = self._actual[:, 0], 0.0
        for step in range(_STRETCH):
            speeds = speeds + np.clip(targets[:, None, :, step] - speeds, -most, most)
            squares = squares + np.square(speeds - self._actual[:, step + 1]).mean(axis=-1)
        return np.asarray(squares) / (_STRETCH * self.span**2)


def _plateau(values: Array) -> float:
    """The level of the highest values, without their noise."""
    return max(float(np.median(values[values >= values.max() - 0.08 * abs(values.max())])), 0.0)


def fit(sent: Trace, measured: Trace) -> Fit:
    """Search a grid of delays and ramps, and then finer ones round the best."""
    sent, measured = (
        Trace(*(part[np.isfinite(trace.speeds).all(axis=1)] for part in trace)) for trace in (sent, measured)
    )
    if min(len(sent.times), len(measured.times)) < 10:
        raise UserError("it has under 10 commands or odometry messages; record a minute of driving")
    if measured.times[0] < sent.times[0]:  # Until the first command, it was told to stand.
        sent = Trace(np.r_[measured.times[0] - _LONGEST_DELAY_S, sent.times], np.vstack([(0, 0), sent.speeds]))
    axes = _Axis(sent, measured, 0, "speed"), _Axis(sent, measured, 1, "turn rate")
    delay, ramps, delay_reach, ramp_reach = 0.5 * _LONGEST_DELAY_S, [4.0, 4.0], 0.5 * _LONGEST_DELAY_S, 32.0
    for _ in range(4):
        delays = np.maximum(delay + delay_reach * np.linspace(-1, 1, 11), 0.0)
        tried = [ramp * ramp_reach ** np.linspace(-1, 1, 11) for ramp in ramps]
        errors = [axis.errors(delays, each) for axis, each in zip(axes, tried, strict=True)]
        best = (totals := np.sum([error.min(axis=1) for error in errors], axis=0)).argmin()
        delay, ramps = delays[best], [each[error[best].argmin()] for each, error in zip(tried, errors, strict=True)]
        delay_reach, ramp_reach = 0.3 * delay_reach, ramp_reach**0.3
    # A limit is of the commands. A skid-steered base turns faster than any of them.
    (back, _), (ahead, _), turn = -sent.speeds.min(axis=0), sent.speeds.max(axis=0), np.abs(sent.speeds[:, 1]).max()
    limits = min(axes[0].high, ahead), min(axes[0].low, max(back, 0.0)), min(axes[1].span, turn)
    found = delay, *limits, *ramps, axes[1].span / limits[2] - 1.0, np.sqrt(totals[best] / 2)
    return Fit(*(round(float(value), 3) for value in found))
