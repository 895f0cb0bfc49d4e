"""Estimates with their intervals, drawn as SVG that takes its colours from the page."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Matplotlib cannot write CSS variables, so it draws in these colours and they are exchanged afterwards.
_STAND_INS = {"text": "#000001", "muted": "#000002", "line": "#000003", "accent": "#000004", "warning": "#000005"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hateful-memes",
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": _STAND_INS["text"],
    "xtick.color": _STAND_INS["muted"],
    "ytick.color": _STAND_INS["text"],
    "grid.color": _STAND_INS["line"],
}


@dataclass(frozen=True)
class Panel:
    """An estimate (`value` and `interval`) per row, a dashed line at `reference`, and crosses at `published`."""

    title: str
    estimates: Sequence[Mapping[str, Any]]
    reference: float | None
    published: Sequence[float | None] = field(default_factory=list)


@dataclass(frozen=True)
class Plot:
    """Panels side by side. Each of `rows` is a name and the page colour it is drawn in."""

    caption: str
    rows: Sequence[tuple[str, str]]
    panels: Sequence[Panel]
    same_scale: bool = False

    def svg(self) -> Markup:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
            figure = Figure(figsize=(10.5, 0.65 + 0.25 * len(self.rows)), layout="constrained")
            figure.get_layout_engine().set(wspace=0.06)  # type: ignore[union-attr, call-arg]
            all_axes = figure.subplots(1, len(self.panels), sharex=self.same_scale, sharey=True, squeeze=False)[0]
            for axes, panel in zip(all_axes, self.panels, strict=True):
                self._draw(axes, panel)
            drawing = io.StringIO()
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(drawing, format="svg", transparent=True, metadata=metadata)
        svg = drawing.getvalue()
        for name, colour in _STAND_INS.items():
            svg = svg.replace(f": {colour}", f": var(--{name})")
        return Markup(svg[svg.index("<svg") :])

    def _draw(self, axes: "Axes", panel: Panel) -> None:
        for row, ((_, colour), estimate) in enumerate(zip(self.rows, panel.estimates, strict=True)):
            if estimate["interval"]:
                axes.plot(estimate["interval"], [row, row], color=_STAND_INS[colour], linewidth=1.6)
            if estimate["value"] is not None:
                axes.plot(estimate["value"], row, "o", color=_STAND_INS[colour], markersize=5)
        for row, value in enumerate(panel.published):
            if value is not None:
                axes.plot(value, row, "x", color=_STAND_INS["text"], markersize=5)
        if panel.reference is not None:
            axes.axvline(panel.reference, color=_STAND_INS["muted"], linestyle="--", linewidth=0.9)
        axes.set_title(panel.title, fontsize=9.5)
        axes.set_yticks(range(len(self.rows)), [name if len(name) <= 32 else f"{name[:31]}…" for name, _ in self.rows])
        axes.set_ylim(len(self.rows) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=6)
        axes.tick_params(length=0)
        axes.grid(linewidth=0.6)
        axes.spines[:].set_visible(False)
