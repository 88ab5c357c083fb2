"""Image files, and any picture as the 160 x 120 RGB frame that camera policies take."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trundle.core.errors import UserError
from trundle.core.files import check_file

FRAME_SHAPE = (120, 160, 3)
MAX_PIXELS = 64_000_000
PICTURE_LIMIT_MB = 256
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".pbm", ".tga", ".tif", ".tiff", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "TGA")
DAMAGE = (OSError, ValueError, SyntaxError)  # What Pillow raises on a broken file.


def read_pixels(path: Path, kind: str, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """(height, width, channels) uint8 from the top row: grey, grey and alpha, RGB or RGBA."""
    check_file(path, kind, PICTURE_LIMIT_MB)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            return pixels_of(ImageOps.exif_transpose(image) or image)
    except Image.DecompressionBombError:
        raise UserError(f"The {kind} {path} is over the limit of {max_pixels:,} pixels; shrink it.") from None
    except DAMAGE:
        raise UserError(f"The {kind} {path} is damaged or no picture; save it again as PNG.") from None


def pixels_of(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # 16 bits of grey
        return np.atleast_3d((np.asarray(image) >> 8).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA", "F") else "RGB"
    return np.atleast_3d(np.asarray(image.convert(mode + "A" * image.has_transparency_data)))


def as_frame(picture: np.ndarray) -> np.ndarray:
    """(120, 160, 3) uint8 RGB from a grey, RGB or RGBA picture of any size with values of 0 to 255."""
    picture = np.asarray(picture)
    if picture.shape == FRAME_SHAPE and picture.dtype == np.uint8:
        return picture
    if picture.ndim not in (2, 3) or np.atleast_3d(picture).shape[2] > 4 or not picture.size:
        raise UserError(f"An array of shape {picture.shape} is no picture; give (height, width, 3) RGB.")
    picture = np.atleast_3d(picture)
    if picture.dtype != np.uint8:
        picture = np.nan_to_num(picture).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0])
    size = FRAME_SHAPE[1::-1]
    method = Image.Resampling.BOX if image.width > size[0] else Image.Resampling.BILINEAR
    return np.array(image.resize(size, method).convert("RGB"))


def read_picture(path: str | Path) -> np.ndarray:
    """An image file as a (120, 160, 3) uint8 RGB frame."""
    return np.array(as_frame(read_pixels(Path(path), "picture")))
