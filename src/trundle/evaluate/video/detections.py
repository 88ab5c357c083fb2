"""A line detector run over recorded frames, with its findings shown or written as marked pictures."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from PIL import Image

from trundle.core.errors import UserError
from trundle.core.files import replacing
from trundle.core.portable import Array
from trundle.evaluate.video.movie import SUFFIXES, check_movie_path, write_movie
from trundle.evaluate.video.window import Window
from trundle.formats.frames import VIDEO_SUFFIXES, read_frames
from trundle.formats.pictures import PICTURE_SUFFIXES
from trundle.sensors.camera.detectors import make_detector
from trundle.sensors.camera.features import ROW
from trundle.tasks.lane.config import LaneConfig
from trundle.tasks.lane.controls import STEP_S
from trundle.tasks.lane.drawing import mark_line

ZOOM = 3

Marked = Iterator[tuple[str, Array]]
"""Each frame's name, and its RGB picture with the green circle."""


def detect(
    path: Path, detector: str, config: LaneConfig, out: Path | None = None, show: bool = False
) -> list[tuple[str, int | None]]:
    """Each frame's name and the line's column in it. Closing the window early leaves no frame out."""
    find = make_detector(detector, config.hough, config.perception)
    row = config.hough.row if detector == "hough" else ROW
    if out is not None:
        _check_out(out, path)
    found = []

    def mark() -> Marked:
        for name, image in read_frames(path):
            found.append((name, column := find(image)))
            yield name, mark_line(image, column, row, ZOOM)

    with ExitStack() as stack:
        frames = mark()
        if show:
            viewer = stack.enter_context(closing(_Viewer("trundle detect", ", or write files with --out")))
            frames = viewer.play(frames)
        _write(frames, out)
    return found


def _check_out(out: Path, source: Path) -> None:
    suffix = out.suffix.lower()
    if source.resolve() in (out.resolve(), out.resolve().parent):
        raise UserError(f"--out {out} would write over or among the frames that are read; choose another place.")
    if suffix in SUFFIXES:
        check_movie_path(out)
    elif suffix in PICTURE_SUFFIXES + VIDEO_SUFFIXES and suffix != ".png":
        raise UserError(f"Cannot write {out}; give --out a folder, or a name that ends in .png, .mp4 or .gif.")
    elif suffix != ".png" and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is no empty folder; remove it or choose another --out.")


def _write(frames: Marked, out: Path | None) -> None:
    if out is None:
        for _ in frames:
            pass
    elif out.suffix.lower() in SUFFIXES:
        write_movie(out, (picture for _, picture in frames), 1 / STEP_S)
    elif out.suffix.lower() == ".png":
        (_, picture), *more = itertools.islice(frames, 2)
        if more:
            raise UserError(f"{out} can hold one frame and there are more; give --out a folder or an .mp4.")
        _save(picture, out)
    else:
        for name, picture in frames:  # The old suffix stays, since 1.jpg and 1.png may both be there.
            _save(picture, out / f"{name}.png")


def _save(picture: Array, path: Path) -> None:
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, "PNG", compress_level=1)


class _Viewer(Window):
    def play(self, frames: Marked) -> Marked:
        """Pass the frames on, showing each until the window is closed. The last one stays."""
        pygame, paused = self._pygame, False
        clock = pygame.time.Clock()
        for (name, picture), following in itertools.pairwise(itertools.chain(frames, [None])):  # type: ignore[misc]
            while pygame.display.get_init():
                pygame.display.set_caption(f"{self._title}: {name}")
                self._show(picture)
                clock.tick(1 / STEP_S)
                if (key := self._key()) == pygame.K_ESCAPE:
                    self.close()
                paused = not paused if key == pygame.K_SPACE else paused or key == pygame.K_RIGHT
                if self._unseen or (following is not None and (not paused or key == pygame.K_RIGHT)):
                    break
            yield name, picture
