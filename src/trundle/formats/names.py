"""What a column's name says: `odomX (in)` is the x of `odom`, in inches."""

import re
import unicodedata
from typing import NamedTuple


def _spelt(factors: dict[float, str]) -> dict[str, float]:
    return {word: factor for factor, words in factors.items() for word in words.split()}


def _metric(prefix: str) -> str:
    return " ".join(prefix + word for word in ("metre", "metres", "meter", "meters"))


LENGTHS = _spelt(
    {
        1.0: f"m mtr {_metric('')}",
        0.1: f"dm {_metric('deci')}",
        0.01: f"cm {_metric('centi')}",
        0.001: f"mm {_metric('milli')}",
        1e-6: f"um {_metric('micro')}",
        1000.0: f"km {_metric('kilo')}",
        0.0254: "in ins inch inches",
        0.3048: "ft foot feet",
        1200 / 3937: "ftus usft",
        0.9144: "yd yds yard yards",
        1609.344: "mi mile miles",
    }
)
"""Metres in each unit."""
DURATIONS = _spelt(
    {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds",
        1e-6: "us usec usecs micros microsec microsecs microsecond microseconds",
        1e-9: "ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
    }
)
"""Seconds in each unit."""
PIXELS = {"px", "pix", "pixel", "pixels"}
DEGREES = {"deg", "degree", "degrees"}
UNITS = {*LENGTHS, *DURATIONS, *PIXELS, *DEGREES, "rad"}

AXES = {"x": "x", "y": "y", "z": "z", "easting": "x", "east": "x", "northing": "y", "north": "y"}
TIMES = {"t", "time", "times", "timestamp", "timestamps", "stamp", "ts", "elapsed", "epoch", "clock", "datetime"}
GEOGRAPHIC = {"lat", "latitude", "lon", "lng", "long", "longitude"}
_OTHERS = {"id", "frame", "yaw", "heading", "theta", "speed", "velocity", "width"}
_JOINED = re.compile(r"(t|p|pos|position|odom|utm)([xyz])|([xyz])(pos|position|coord|mm|cm|ft|m)")
_SYMBOLS = {"µ": "u", "μ": "u", "°": " deg ", "″": " in ", "′": " ft ", '(")': " in ", "(')": " ft "}


class Name(NamedTuple):
    words: tuple[str, ...]
    """In lower case, without the unit."""
    unit: str
    """One of `UNITS`, anything else that stood in brackets, or empty."""


def split_words(text: str) -> list[str]:
    for symbol, word in _SYMBOLS.items():
        text = text.replace(symbol, word)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", text))
    words = []
    for word in re.findall(r"[^\W\d_]+|\d+", text.lower()):
        joined = _JOINED.fullmatch(word)
        words += [part for part in joined.groups() if part] if joined else [word]
    return words


def parse_name(written: str) -> Name:
    if bracketed := re.fullmatch(r"(.[^(\[{<]*)([(\[{<].*[)\]}>])\s*", written):
        words, inside = split_words(bracketed[1]), split_words(bracketed[2])
        if len(inside) == 1 and inside[0] in AXES:  # As in `position[x]`.
            return Name((*words, *inside), "")
        if len(inside) > 1 and inside[0] in ("in", "unit"):
            inside = inside[1:]
        if inside:
            return Name(tuple(words), " ".join(inside))
    words, unit = split_words(written), ""
    if len(words) > 1 and words[-1] in UNITS:
        unit = words.pop()
        if len(words) > 1 and words[-1] == "in":  # As in `x in mm`.
            words.pop()
    elif len(words) > 1 and words[0] in UNITS and len(words[0]) > 1:
        unit = words.pop(0)
    return Name(tuple(words), unit)


def with_unit(name: str, unit: str) -> str:
    """A name joined with its cell in a row of units."""
    own = parse_name(name).unit
    factors = LENGTHS | DURATIONS
    return f"{name} ({unit})" if unit and factors.get(unit, unit) != factors.get(own, own) else name


def is_column_name(cell: str) -> bool:
    """Whether a cell could name a column of a route or track, and so belongs to a header."""
    return len(cell) < 80 and any(
        word in AXES or word in TIMES or word in GEOGRAPHIC or word in _OTHERS for word in split_words(cell)
    )
