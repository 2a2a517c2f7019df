"""What a notebook keeps of a report: HTML, and still pictures."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from stanmagic.plots import still
from stanmagic.plots.layout import WIDTH
from stanmagic.plots.plot import Plot
from stanmagic.reports import markup


@dataclass(frozen=True)
class Still:
    title: str
    svg: str
    caption: str

    @classmethod
    def of(cls, plot: Plot, width: int = WIDTH) -> "Still":
        drawn = still.svg(plot.layout_at(width), plot.legend)
        return cls(f"{plot.title} plot", drawn, " ".join([plot.hint, *plot.notes]))

    @classmethod
    def with_key(cls, plot: Plot) -> "Still":
        """For a picture that has no caption beside it."""
        return cls(f"{plot.title} plot", plot.svg, "")

    @property
    def caption_html(self) -> Markup:
        return markup.panel(markup.quiet(self.caption))

    @property
    def html(self) -> Markup:
        """For a page or a widget. In a notebook's HTML, nbconvert would print this as text."""
        picture = Markup('<img src="data:image/svg+xml;base64,{}" alt="{}" style="max-width:100%">')
        encoded = base64.b64encode(self.svg.encode()).decode()
        return picture.format(encoded, self.title) + self.caption_html


@dataclass(frozen=True)
class Saved:
    html: Markup
    stills: Sequence[Still] = ()

    @property
    def as_one_page(self) -> Markup:
        return self.html + markup.joined(each.html for each in self.stills)
