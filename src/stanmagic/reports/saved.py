"""What a saved notebook keeps of a report: HTML, and static pictures."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from stanmagic.plots import svg_picture
from stanmagic.plots.layout import WIDTH
from stanmagic.plots.plot import Plot
from stanmagic.reports import markup


@dataclass(frozen=True)
class Picture:
    title: str
    svg: str
    caption: str

    @classmethod
    def of(cls, plot: Plot, width: int = WIDTH) -> "Picture":
        drawn = svg_picture.svg(plot.layout_at(width), plot.legend)
        return cls(f"{plot.title} plot", drawn, " ".join([plot.hint, *plot.notes]))

    @classmethod
    def with_key(cls, plot: Plot) -> "Picture":
        """Return a picture with the plot's key inside it, for where there is no caption."""
        return cls(f"{plot.title} plot", plot.svg, "")

    @property
    def caption_html(self) -> Markup:
        return markup.panel(markup.quiet(self.caption))

    @property
    def html(self) -> Markup:
        """The picture and its caption, for a page or a widget.

        In a notebook's own HTML, nbconvert would print the image as text.
        """
        picture = Markup('<img src="data:image/svg+xml;base64,{}" alt="{}" style="max-width:100%">')
        encoded = base64.b64encode(self.svg.encode()).decode()
        return picture.format(encoded, self.title) + self.caption_html


@dataclass(frozen=True)
class SavedOutput:
    html: Markup
    pictures: Sequence[Picture] = ()

    @property
    def as_one_page(self) -> Markup:
        return self.html + markup.joined(picture.html for picture in self.pictures)
