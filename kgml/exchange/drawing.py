"""A network's graph as DOT text and as a picture."""

import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kgml.network.network import Network

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_TARGET, _NODE, _EDGE, _FAINT = "#fde3b8", "#e8eef7", "#4a5568", "#d9b982"
_WIDTH, _HEIGHT = 1.7, 0.85  # inches for each node
_MAX_INCHES = 100
_PER_ROW = 10


def dot_lines(network: Network) -> Iterator[str]:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    yield "digraph network {"
    yield f'  node [shape=box, style="rounded,filled", fillcolor="{_NODE}"];'
    for node in network.tables:
        colour = f' [fillcolor="{_TARGET}"]' if node == network.schema.target else ""
        yield f"  {quoted(node)}{colour};"
    for node, parents in network.parents.items():
        yield from (f"  {quoted(parent)} -> {quoted(node)};" for parent in parents)
    yield "}"


def _layout(network: Network) -> dict[str, tuple[float, float]]:
    """Each node in a row below its parents, and near their mean position."""
    depths: dict[str, int] = {}
    for node, parents in network.parents.items():
        depths[node] = 1 + max((depths[parent] for parent in parents), default=-1)
    places: dict[str, tuple[float, float]] = {}

    def pull(node: str) -> float:
        parents = network.tables[node].parents
        return sum(places[parent][0] for parent in parents) / max(len(parents), 1)

    row = 0
    for depth in range(max(depths.values()) + 1):
        nodes = sorted((node for node in depths if depths[node] == depth), key=pull)
        for start in range(0, len(nodes), _PER_ROW):
            part = nodes[start : start + _PER_ROW]
            # Rows are staggered, so that an edge over several of them misses the nodes between.
            shift = (0, -0.6, 0.6, -0.3, 0.3)[row % 5] - (len(part) - 1) / 2
            places |= {node: (place + shift, -row) for place, node in enumerate(part)}
            row += 1
    return places


def _bend(places: Mapping[str, tuple[float, float]], parent: str, node: str) -> float:
    """The gentlest curve that passes behind the fewest other nodes."""
    inches = {name: complex(x * _WIDTH, y * _HEIGHT) for name, (x, y) in places.items()}
    start, end = inches.pop(parent), inches.pop(node)
    others, steps = np.array([*inches.values()]), np.linspace(0, 1, 40)[:, None]

    def n_crossed(bend: float) -> int:
        bulge = -2j * bend * steps * (1 - steps)  # matplotlib's arc3, a quadratic curve
        gaps = start + (end - start) * (steps + bulge) - others
        return int(
            ((abs(gaps.real) < 0.4 * _WIDTH) & (abs(gaps.imag) < 0.25 * _HEIGHT)).any(0).sum()
        )

    return min((0.0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3), key=n_crossed)


def save_picture(network: Network, path: Path, metadata: Mapping[str, None]) -> None:
    with fonts_for(network.tables, svg=path.suffix.lower() == ".svg", advice="write .svg or .dot"):
        draw(network).savefig(path, dpi=130, bbox_inches="tight", metadata=metadata)


@contextmanager
def fonts_for(names: Iterable[str], *, svg: bool = False, advice: str) -> Iterator[None]:
    """Draw with fonts that have the names' characters. If none has, warn and offer `advice`."""
    import matplotlib

    families, lacking = _fonts(names)
    settings: dict[Any, Any] = {"svg.hashsalt": "kgml", "font.family": families}
    if lacking and svg:
        settings["svg.fonttype"] = "none"  # the viewer's fonts then draw the names
    elif lacking:
        logger.warning(
            f"No installed font has {''.join(sorted(lacking))[:10]!r}, so the picture shows boxes "
            f"instead. Install one that has, or {advice}."
        )
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _fonts(names: Iterable[str]) -> tuple[list[str], set[str]]:
    """Installed font families that together have the names' characters, and those that none has."""
    from matplotlib.font_manager import fontManager, get_font

    families, lacking = [], {letter for name in names for letter in name if not letter.isspace()}
    # Last Resort has a box for every character.
    fonts = [f for f in fontManager.ttflist if f.style == "normal" and "Last Resort" not in f.name]
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if lacking and font.weight == 400 and Path(font.fname).is_file():
            found = {x for x in lacking if get_font(font.fname).get_char_index(ord(x))}
            if found:
                families.append(font.name)
            lacking -= found
    return families or ["DejaVu Sans"], lacking


def draw(network: Network) -> "Figure":
    """The graph, parents above children. Edges from the target are faint, as they are so many."""
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyArrowPatch, Rectangle

    places = _layout(network)
    xs, ys = zip(*places.values(), strict=True)
    width, height = max(xs) - min(xs) + 1.6, 1 - min(ys)
    scale = min(1.0, _MAX_INCHES / (height * _HEIGHT))
    figure = Figure(figsize=(scale * width * _WIDTH, scale * height * _HEIGHT))
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(min(xs) - 0.8, max(xs) + 0.8), ylim=(min(ys) - 0.5, 0.5)
    )
    axes.set_axis_off()
    boxes = {}
    for node, (x, y) in places.items():
        colour = _TARGET if node == network.schema.target else _NODE
        lines = textwrap.wrap(node, 18, max_lines=3, placeholder="...") or [""]
        wide, tall = 0.08 + 0.043 * max(map(len, lines)), 0.14 + 0.18 * len(lines)
        box = Rectangle((x - wide / 2, y - tall / 2), wide, tall, fc=colour, ec=_EDGE, zorder=3)
        boxes[node] = axes.add_patch(box)
        text = "\n".join(lines)
        axes.text(x, y, text, ha="center", va="center", size=9 * scale, parse_math=False, zorder=4)
    for node, parents in network.parents.items():
        for parent in parents:
            faint = parent == network.schema.target
            arrow = FancyArrowPatch(
                places[parent],
                places[node],
                patchA=boxes[parent],
                patchB=boxes[node],
                arrowstyle="-|>",
                connectionstyle=f"arc3,rad={_bend(places, parent, node)}",
                mutation_scale=11 * scale,
                color=_FAINT if faint else _EDGE,
                linewidth=0.9 * scale,
                zorder=1 if faint else 2,
                clip_on=False,
            )
            axes.add_patch(arrow)
    return figure
