"""Saving a Matplotlib figure where the user asked for it."""

from pathlib import Path

from matplotlib.figure import Figure

from trundle.core.errors import UserError
from trundle.core.files import replacing

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_picture_path(out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise UserError(f"Cannot write a picture to {out}; give --out a file name ending in .png, .svg or .pdf.")


def save_figure(figure: Figure, title: str, out: Path) -> None:
    check_picture_path(out)
    figure.suptitle(title, parse_math=False)  # A file name may hold dollar signs.
    with replacing(out) as temporary:
        figure.savefig(temporary, dpi=120, bbox_inches="tight")
