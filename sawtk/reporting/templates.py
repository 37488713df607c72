"""Loads the Jinja templates of this package. They escape every value, and embed figures and images as data URIs."""

import base64
import functools
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sawtk.reporting import plots, text

_THUMBNAIL_SIZE = 160


@functools.cache
def load_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "encode_figure": _encode_figure,
        "encode_thumbnail": _encode_thumbnail,
        "get_file_name": lambda path: Path(path).name,
    }
    environment.globals["text"] = text
    return environment.get_template(name)


def _encode_figure(figure: Figure) -> str:
    return _encode_data_uri(plots.encode_png(figure), "image/png")


def _encode_thumbnail(pixels: np.ndarray, max_size: int = _THUMBNAIL_SIZE) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((max_size, max_size))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return _encode_data_uri(buffer.getvalue(), "image/jpeg")


def _encode_data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
