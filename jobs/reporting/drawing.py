"""From a drawing to a `Chart`: SVG in two sizes, since text that shrinks with a wide image cannot be read."""

import base64
import io
from collections.abc import Callable

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sarto.jobs.reporting.chapter import Chart

BLUE, ORANGE, GREEN, RED, GREY = "#1f5fa8", "#c2571a", "#1d8a4e", "#c0265b", "#98a2ad"

_WIDE, _NARROW = 8.6, 3.7
_LEGEND_ROW = 0.21
_LETTERS_AN_INCH = 14
_STYLE = {
    "svg.hashsalt": "sarto",  # The same chart is then the same bytes.
    "svg.fonttype": "none",
    "savefig.transparent": True,  # In dark mode the page inverts the image, and its own colour shows through.
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e2e6eb",
    "xtick.color": "#4a5561",
    "ytick.color": "#4a5561",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "figure.constrained_layout.use": True,
}


def chart(caption: str, height: float, draw: Callable[..., None], panels: int = 1) -> Chart:
    """`draw` gets the axes of each panel, once for each size. `height` is a panel's, in inches.

    Lines with a label go into a legend below the panels.
    """
    with matplotlib.style.context(["default", _STYLE]):  # Whatever the user's matplotlibrc says.
        wide, narrow = (
            _image(width, height, draw, panels, min(panels, most))
            for width, most in ((_WIDE, 3), (_NARROW, 1))
        )
    return Chart(caption, wide, narrow)


def letters_across(axes: Axes) -> int:
    """About how many letters fit in the width of its figure."""
    return int(axes.figure.bbox.width / axes.figure.dpi * _LETTERS_AN_INCH)


def shortened(name: str, letters: int) -> str:
    """Names that are alike often differ at their ends."""
    half = (letters - 1) // 2
    return name if len(name) <= letters else f"{name[:half]}…{name[-half:]}"


def _image(width: float, height: float, draw: Callable[..., None], panels: int, columns: int) -> str:
    rows = -(-panels // columns)
    figure = Figure(figsize=(width, height * rows))
    draw(*(figure.add_subplot(rows, columns, place + 1) for place in range(panels)))
    lines = {
        name: line
        for axes in figure.axes
        for line, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if lines:
        room, beside_name = letters_across(figure.axes[0]), 8
        names = [shortened(name, room - beside_name) for name in lines]
        across = room // (max(map(len, names)) + beside_name)
        figure.legend(lines.values(), names, loc="outside lower center", ncols=across)
        figure.set_figheight(height * rows + _LEGEND_ROW * -(-len(names) // across))
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
