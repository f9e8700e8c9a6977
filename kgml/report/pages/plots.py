"""Line plots, as SVG images. Their legends are in the page, so they hold no user's text."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {"before": "#d55e00", "goal": "#4b5563", "after": "#0072b2", "other": "#8b95a3"}
PART_COLOURS = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kgml",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.grid": True,
    "grid.color": "#e9ecf0",
    "lines.markersize": 4,
}

Points = Sequence[Mapping[str, Any]]


def calibration(curves: Mapping[str, Points], main: str) -> str:
    with _axes("Chance that the model gave", "How often it came true", height=3.6) as axes:
        for name, points in curves.items():
            x, y, low, high = (_values(points, k) for k in ("predicted", "observed", "low", "high"))
            colour = COLOURS["after" if name == main else "before"]
            axes.plot(x, y, marker="o", color=colour)
            axes.vlines(x, low, high, color=colour, alpha=0.5, linewidth=1)
        ends = (*axes.get_xlim(), *axes.get_ylim())
        span = (max(min(ends), -0.02), min(max(ends), 1.02))
        axes.plot(span, span, color=COLOURS["goal"], linestyle="--", linewidth=1, zorder=1)
        axes.set(xlim=span, ylim=span)
        _in_percent(axes)
        return _image(axes)


def roc(curves: Mapping[str, Points]) -> str:
    with _axes("False positive rate", "True positive rate", height=3.6) as axes:
        axes.plot([0, 1], [0, 1], color=COLOURS["goal"], linestyle="--", linewidth=1)
        for name, points in curves.items():
            axes.plot(_values(points, "false"), _values(points, "true"), color=_colour_of(name))
        _in_percent(axes)
        return _image(axes)


def trade_off(curves: Mapping[str, Points]) -> str:
    with _axes("Share of rows accepted", "Rate among them", height=3.6) as axes:
        for name, points in curves.items():
            x, y, low, high = (_values(points, k) for k in ("accepted", "rate", "low", "high"))
            axes.fill_between(x, low, high, color=_colour_of(name), alpha=0.15, linewidth=0)
            axes.plot(x, y, color=_colour_of(name))
        axes.set(xlim=(0, 1), ylim=(0, None))
        _in_percent(axes)
        return _image(axes)


def _colour_of(view: str) -> str:
    return COLOURS["after" if view == "population" else "before"]


def _in_percent(axes: "Axes") -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def losses(history: Points, best_epoch: int | None, loss: str) -> str:
    with _axes("Epoch", loss) as axes:
        for key, role in (("training_loss", "other"), ("validation_loss", "after")):
            _plot_epochs(axes, _values(history, key), COLOURS[role])
        if best_epoch:
            axes.axvline(best_epoch, color=COLOURS["goal"], linestyle="--", linewidth=1)
        return _image(axes)


def attention(history: Points) -> str:
    from matplotlib.ticker import PercentFormatter

    shares = [epoch["attention"] for epoch in history]
    with _axes("Epoch", "Mean attention") as axes:
        for part, colour in zip(shares[0], PART_COLOURS, strict=False):
            _plot_epochs(axes, _values(shares, part), colour)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return _image(axes)


def tipping(found: Mapping[str, Any]) -> str:
    from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

    is_share = found["class"] is not None
    key = "outside_odds" if is_share else "outside_shift"
    across = f"{'Odds' if is_share else 'Excess'} of unseen rows over like rows that were seen"
    with _axes(across, "Share" if is_share else "Mean") as axes:
        strengths = _values(found["curve"], key)
        axes.plot(strengths, _values(found["curve"], "value"), color=COLOURS["after"])
        axes.axhline(found["value"], color=COLOURS["goal"], linestyle="--", linewidth=1)
        axes.plot(_values([found], key), [found["value"]], "o", color=COLOURS["goal"])
        for strength in _values(found["columns"], key):
            axes.axvline(strength, ymax=0.12, color=COLOURS["before"], linewidth=1.5)
        if is_share:
            axes.set_xscale("log")
            axes.xaxis.set(major_locator=LogLocator(2, numticks=7), minor_formatter=NullFormatter())
            axes.xaxis.set_major_formatter("{x:.3g}")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _image(axes)


def _values(points: Points, key: str) -> list[float]:
    return [float("nan") if point.get(key) is None else point[key] for point in points]


def _plot_epochs(axes: "Axes", values: Sequence[float], colour: str) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.plot(
        range(1, len(values) + 1), values, color=colour, marker="o" if len(values) < 30 else ""
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


@contextmanager
def _axes(across: str, up: str, height: float = 2.7) -> Iterator["Axes"]:
    """The user's own matplotlib settings neither count nor change."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.8, height))
        axes = figure.add_axes((0.135, 0.48 / height, 0.83, 1 - 0.56 / height))
        axes.set(xlabel=across, ylabel=up, axisbelow=True)
        yield axes


def _image(axes: "Axes") -> str:
    svg, figure = io.BytesIO(), axes.figure.figure
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
