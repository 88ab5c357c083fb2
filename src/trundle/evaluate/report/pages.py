"""Self-contained HTML pages. Every value is escaped, and the pages run no script and fetch nothing."""

import base64
import functools
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from trundle import __version__
from trundle.core.files import write_text
from trundle.core.portable import Array


def data_url(picture: Array) -> str:
    image, file = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((900, 900))
    image.save(file, "WEBP", quality=80, method=0)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def figure(number: float | None) -> str:
    if number is None:
        return "–"
    return (f"{number:,.0f}" if abs(number) >= 999.5 else f"{number + 0:.3g}").replace("-", "−")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trundle.evaluate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_url": data_url, "figure": figure, "percent": "{:.1%}".format}
    return environment


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _environment().get_template(template).render(version=__version__, **values))
