"""A world's picture above a strip of live figures."""

import functools
import re
import textwrap
from typing import Any

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trundle.core.portable import Array
from trundle.tasks.protocols import pictures_of
from trundle.tasks.simulator import Simulator

MIN_WIDTH = 480
_STRIP, _TEXT, _FAINT, _GOOD, _BAD = "#242830", "#f6f4ee", "#b4bac4", "#5fd694", "#ff8086"
_FONT_SIZE, _LINE, _MARGIN = 14, 20, 8


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    """Monospaced, so that changing figures stand still."""
    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSansMono.ttf", _FONT_SIZE)


@functools.lru_cache(maxsize=16)
def _text_line(width: int, text: str, colour: str, note: str = "", note_colour: str = _FAINT) -> Array:
    line = Image.new("RGB", (width, _LINE), _STRIP)
    pen = ImageDraw.Draw(line)
    pen.text((_MARGIN, _LINE // 2), text, colour, _font(), "lm")
    pen.text((width - _MARGIN, _LINE // 2), note, note_colour, _font(), "rm")
    return np.asarray(line)


def _wrap(readout: str, letters: int) -> list[str]:
    """Lines that break at a comma or a wide gap, so that a figure stays with its name and its unit."""
    return textwrap.wrap(re.sub(r"(?<![, ]) (?! )", "\N{NO-BREAK SPACE}", readout), letters)


class Screen:
    """Frames of a simulator's first world. The first fixes their size, which has even sides as MP4 needs."""

    def __init__(self, simulator: Simulator[Any], width: int | None = None, longest_side: int = 1280) -> None:
        self._simulator, self._pictures = simulator, pictures_of(simulator)
        rows, columns = self._pictures.draw(0).shape[:2]
        width = width or max(MIN_WIDTH, round(columns * min(1.0, longest_side / max(rows, columns))))
        self._size = width // 2 * 2, max(2, round(rows * width / columns / 2) * 2)
        self._letters = int((width - 2 * _MARGIN) / _font().getlength("0"))
        readout = self._pictures.readout(0)
        self._readout_lines = len(_wrap(f"{readout} 0000", self._letters)) if readout else 0

    def frame(self, note: str = "") -> Array:
        """`note` stands where the outcome will, while the episode runs."""
        simulator, (width, _) = self._simulator, self._size
        picture = self._pictures.draw(0)
        shrinking = picture.shape[1] > width
        picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
        outcome, colour = simulator.outcome_name(0), _FAINT
        if outcome != "running":
            note, colour = outcome, _GOOD if outcome == "success" else _BAD
        figures = f"step {simulator.length[0]:<5d} reward {simulator.returns(0).sum():.1f}"
        readout = _wrap(self._pictures.readout(0), self._letters) + [""] * self._readout_lines
        lines = [
            _text_line(width, figures, _TEXT, note, colour),
            *(_text_line(width, text, _FAINT) for text in readout[: self._readout_lines]),
        ]
        padding = _text_line(width, "", _FAINT)[:4]
        return np.concatenate([picture, padding, *lines, padding])
