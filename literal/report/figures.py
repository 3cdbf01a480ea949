"""Makes and saves matplotlib figures."""

from functools import partial
from pathlib import Path
from typing import Any

from literal.extras import import_extra
from literal.files.atomic import StrPath, write_atomically


def new_figure(width: float, height: float) -> Any:
    module = import_extra("matplotlib.figure", "plot")
    return module.Figure(figsize=(width, height), layout="constrained")


def plot_format(path: StrPath) -> str:
    """The format that the suffix names. Matplotlib would add one, and so write another file."""
    formats = new_figure(1, 1).canvas.get_supported_filetypes()
    if (suffix := Path(path).suffix[1:].lower()) not in formats:
        raise ValueError(f"{path} needs a suffix that names its format: {', '.join(formats)}")
    if not Path(path).parent.is_dir():
        raise ValueError(f"{Path(path).parent} is not a folder")
    return suffix


def save_figure(figure: Any, path: StrPath) -> None:
    write_atomically(path, partial(figure.savefig, format=plot_format(path)))
