"""Frames to a GIF or an MP4, streamed through ffmpeg so that memory does not grow with their number."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import imageio_ffmpeg

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import replacing
from trundle.core.portable import Array

SUFFIXES = (".gif", ".mp4")
_GIF_COLOURS = 128


def check_movie_path(out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise UserError(f"Cannot write a video to {out}; give --out a file name that ends in .gif or .mp4.")


def write_movie(out: Path, frames: Iterator[Array], fps: float) -> None:
    """`frames` are RGB, all of one size with even sides."""
    first = next(frames)
    frames = itertools.chain([first], frames)
    raw = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {fps:.6f} -i -"
    with replacing(out) as temporary, tempfile.TemporaryDirectory() as scratch:
        if out.suffix.lower() == ".mp4":
            codec = "-c:v libx264 -preset veryfast -crf 21 -pix_fmt yuv420p -movflags +faststart"
            _ffmpeg(out, raw, codec, temporary, frames=frames)
            return
        # In one pass, ffmpeg would hold every frame until it had chosen the palette.
        lossless, palette = Path(scratch, "frames.mov"), Path(scratch, "palette.png")
        choose = f"-vf palettegen=max_colors={_GIF_COLOURS} -update 1"
        _ffmpeg(out, raw, "-c:v qtrle", lossless, choose, palette, frames=frames)
        _ffmpeg(out, "-i", lossless, "-i", palette, "-lavfi paletteuse=dither=none:diff_mode=rectangle", temporary)


def _ffmpeg(out: Path, *parts: str | Path, frames: Iterable[Array] = ()) -> None:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-threads", str(threads.available())]
    for part in parts:
        command += [f"file:{part}"] if isinstance(part, Path) else part.split()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # Its own message says more.
            for frame in frames:
                process.stdin.write(frame.tobytes())
        complaint = process.communicate()[1].decode(errors="replace").strip().partition("\n")[0]
    if process.returncode:
        raise UserError(f"ffmpeg could not write {out} ({complaint}); check the path, its rights and the disk.")
