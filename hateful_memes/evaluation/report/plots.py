"""Estimates with their intervals, which the report's template draws in HTML, so that they fit any screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Panel:
    """An estimate (`value` and `interval`) per row, a dashed line at `reference`, and crosses at `published`."""

    title: str
    estimates: Sequence[Mapping[str, Any]]
    reference: float | None
    published: Sequence[float | None] = field(default_factory=list)

    @property
    def points(self) -> list[float]:
        ends = [end for estimate in self.estimates for end in (estimate["value"], *(estimate["interval"] or ()))]
        return [point for point in (*ends, self.reference, *self.published) if point is not None]


@dataclass(frozen=True)
class Plot:
    """Panels side by side. Each of `rows` is a name and the page colour it is drawn in."""

    caption: str
    rows: Sequence[tuple[str, str]]
    panels: Sequence[Panel]
    same_scale: bool = False

    def scale(self, panel: Panel) -> tuple[float, float]:
        """The values at the two ends of a panel's axis."""
        points = [point for each in (self.panels if self.same_scale else [panel]) for point in each.points] or [0]
        return min(points), max(*points, min(points) + 0.01)
