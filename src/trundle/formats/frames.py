"""Camera frames from a picture, a folder of pictures, a tub or a video."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import check_file
from trundle.formats.paths import natural_order
from trundle.formats.pictures import FRAME_SHAPE, PICTURE_SUFFIXES, read_picture
from trundle.formats.tubs import is_tub, read_tub

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif", ".h264", ".mjpeg", ".mpg", ".wmv")
VIDEO_LIMIT_MB = 16_384


class Frame(NamedTuple):
    name: str
    """The picture's file name, or `video.mp4#12` for a video's frame 12, counted from 0."""
    image: np.ndarray
    """(120, 160, 3) uint8 RGB."""


def read_frames(path: str | Path) -> Iterator[Frame]:
    """One frame at a time, in the order of recording. A folder's other files are passed over."""
    path = Path(path)
    if is_tub(path):
        return (Frame(record.picture.name, image) for record, image in read_tub(path).frames())
    if path.is_dir():
        return _from_folder(path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return _from_video(path)
    return iter([Frame(path.name, read_picture(path))])


def _from_folder(folder: Path) -> Iterator[Frame]:
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in PICTURE_SUFFIXES]
    broken = []
    for file in sorted(files, key=natural_order):
        try:
            image = read_picture(file)
        except UserError:
            broken.append(file.name)
            continue
        yield Frame(file.name, image)
    if len(broken) == len(files):
        raise UserError(f"The folder {folder} has no readable pictures; give one with JPEG or PNG files in it.")
    if broken:
        warnings.warn(f"Skipped {len(broken)} unreadable pictures in {folder}, first {broken[0]}.", stacklevel=2)


def _from_video(path: Path) -> Iterator[Frame]:
    import imageio_ffmpeg  # A robot's install has no use for it.

    check_file(path, "video", VIDEO_LIMIT_MB)
    height, width, _ = FRAME_SHAPE
    # `passthrough` gives each stored frame once, where ffmpeg would repeat some to even out the rate.
    options = ["-vf", f"scale={width}:{height}:flags=area", "-fps_mode", "passthrough"]
    reader = imageio_ffmpeg.read_frames(str(path.absolute()), output_params=options)
    count = 0
    try:
        next(reader)  # The stream's description comes first.
        for data in reader:
            yield Frame(f"{path.name}#{count}", np.frombuffer(data, np.uint8).reshape(FRAME_SHAPE).copy())
            count += 1
    except (OSError, RuntimeError):
        if count:
            warnings.warn(f"The video {path} breaks off after {count} frames.", stacklevel=2)
    finally:
        reader.close()
    if not count:
        raise UserError(f"The video {path} is damaged or has no frames; save it again as MP4.")
