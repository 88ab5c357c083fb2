"""The Unity Donkey simulator's messages as bytes. The two directions are framed differently."""

import base64
import io
import json
import math
import re
from typing import Any

import numpy as np
from PIL import Image

from trundle.formats.pictures import DAMAGE, FORMATS, as_frame, pixels_of

MAX_MESSAGE_BYTES = 16 << 20
MAX_PIXELS = 4096 * 4096
_STRING_OR_DECIMAL_COMMA = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|(?<=\d)(,)(?=\d)')

Message = dict[str, Any]


def encode(kind: str, **fields: str | float) -> bytes:
    """A flat object of strings with no newline after it: the server drops anything else without a word."""
    texts = {key: f"{value:.6f}" if isinstance(value, float) else str(value) for key, value in fields.items()}
    return json.dumps({"msg_type": kind, **texts}, separators=(",", ":")).encode()


def decode(line: bytes) -> Message:
    """One line from the server, whose numbers follow its host's locale. A malformed line gives `{}`."""
    try:
        message = json.loads(_STRING_OR_DECIMAL_COMMA.sub(lambda found: b"." if found[1] else found[0], line))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def number(message: Message, key: str) -> float:
    """A field's value, or NaN where it is missing or not finite."""
    try:
        value = float(str(message[key]).replace(",", "."))
    except (KeyError, ValueError):
        return math.nan
    return value if math.isfinite(value) else math.nan


def picture(message: Message) -> np.ndarray | None:
    """The telemetry's picture as a (120, 160, 3) RGB frame, or None if it is missing or broken."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(message["image"])), formats=FORMATS) as image:
            return np.array(as_frame(pixels_of(image))) if image.width * image.height <= MAX_PIXELS else None
    except (KeyError, TypeError, Image.DecompressionBombError, *DAMAGE):
        return None
