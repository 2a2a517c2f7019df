"""Writes a plot as a Bokeh document.

We write Bokeh's JSON directly, and let Bokeh read it when someone wants the Python objects. Making
those objects takes about a second for a corner plot, and a report has nine plots.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.plots.axis_ticks import AxisRange
from stanmagic.plots.layout import GAP, AxisLabels, Cell, Layout
from stanmagic.plots.marks import Mark

Json = dict[str, Any]
_FONT = "system-ui, sans-serif"
# Bokeh's glyph for each kind of mark, and its names for the channels where they are not ours.
_GLYPHS: dict[str, tuple[str, dict[str, str]]] = {
    "line": ("Line", {}),
    "lines": ("MultiLine", {"x": "xs", "y": "ys"}),
    "dots": ("Scatter", {}),
    "bars": ("Quad", {"x0": "left", "x1": "right", "y0": "bottom", "y1": "top"}),
    "band": ("VArea", {"y0": "y1", "y1": "y2"}),
    "segments": ("Segment", {}),
    "hline": ("HSpan", {}),
    "vline": ("VSpan", {}),
}
_ids = itertools.count()


@cache
def bokeh_version() -> str:
    return metadata.version("bokeh")


def as_json(layout: Layout, with_legend: bool = False) -> Json:
    """Return the document that Bokeh's JavaScript draws."""
    root = _DocumentWriter(with_legend).grid(layout)
    return {"version": bokeh_version(), "title": "", "roots": [_defined_once(root, set())]}


def parts_by_width(layouts: Sequence[Layout]) -> list[Json]:
    """Return, for each layout of one plot, the parts of its document that depend on the width."""
    return [
        {
            "width": layout.width,
            "framesWidth": layout.frames_width,
            "figures": [
                {
                    "row": cell.row,
                    "column": cell.column,
                    "parts": _defined_once(_size_attributes(cell), set()),
                }
                for cell in layout.cells
            ],
        }
        for layout in layouts
    ]


def as_model(layout: Layout) -> Any:
    """Return the plot as Bokeh's Python objects."""
    import bokeh.plotting  # noqa: F401  (It defines the Figure model.)
    from bokeh.core.serialization import Deserializer

    return Deserializer().deserialize(as_json(layout, with_legend=True)["roots"][0])


class _BokehModel(dict[str, Any]):
    """The attributes of one Bokeh model."""

    def __init__(self, kind: str, /, **attributes: Any) -> None:
        super().__init__(attributes)
        self.kind, self.id = kind, f"stan{next(_ids)}"


class _Column(list[Any]):
    """A column of data, which need not be searched for Bokeh models."""


def _defined_once(value: Any, seen: set[str]) -> Any:
    """Return JSON with each Bokeh model in full where it first appears, and then only its id."""
    if isinstance(value, _BokehModel):
        if value.id in seen:
            return {"id": value.id}
        seen.add(value.id)
        attributes = _defined_once(dict(value), seen)
        return {"type": "object", "name": value.kind, "id": value.id, "attributes": attributes}
    if isinstance(value, dict):
        return {key: _defined_once(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, _Column):
        return [_defined_once(item, seen) for item in value]
    return value


class _DataSource:
    """Columns that linked marks share. Each array is sent once."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._entries: list[tuple[str, Any]] = []
        self.model = _BokehModel("ColumnDataSource", data=_map(self._entries))

    def column(self, values: Any) -> str:
        """Add the values as a column if they are new, and return the column's name."""
        if id(values) not in self._names:
            self._names[id(values)] = name = f"c{len(self._names)}"
            encoded = _numbers(values) if isinstance(values, np.ndarray) else _Column(values)
            self._entries.append((name, encoded))
        return self._names[id(values)]


class _DocumentWriter:
    def __init__(self, with_legend: bool) -> None:
        self._legend_wanted = with_legend
        self._ranges: dict[AxisRange, _BokehModel] = {}
        self._linked: dict[str, _DataSource] = defaultdict(_DataSource)
        self._tools: dict[str, list[_BokehModel]] = defaultdict(list)

    def grid(self, layout: Layout) -> _BokehModel:
        children = [(self._figure(cell), cell.row, cell.column) for cell in layout.cells]
        proxies = {
            kind: _BokehModel("ToolProxy", tools=tools) for kind, tools in self._tools.items()
        }
        drag = proxies.get("BoxSelectTool", proxies["BoxZoomTool"])
        toolbar = _BokehModel("Toolbar", tools=list(proxies.values()), logo=None, active_drag=drag)
        return _BokehModel("GridPlot", children=children, toolbar=toolbar, toolbar_location="right")

    def _figure(self, cell: Cell) -> _BokehModel:
        panel = cell.panel
        drawn = [(mark, *self._renderer(mark)) for mark in panel.marks]
        sized = _size_attributes(cell)
        sized["center"] += self._legend(drawn)
        return _BokehModel(
            "Figure",
            x_range=self._range(cell.x),
            y_range=self._range(cell.y),
            x_scale=_BokehModel("LogScale" if panel.x.log else "LinearScale"),
            y_scale=_BokehModel("LogScale" if panel.y.log else "LinearScale"),
            renderers=[renderer for _, renderer, _ in drawn],
            toolbar=self._toolbar(drawn),
            toolbar_location=None,
            min_border=GAP,
            border_fill_color=None,
            outline_line_color=None,
            **_paint("background_fill", 0.035),
            **sized,
        )

    def _range(self, scale: AxisRange) -> _BokehModel:
        return self._ranges.setdefault(
            scale, _BokehModel("Range1d", start=scale.start, end=scale.end)
        )

    def _renderer(self, mark: Mark) -> tuple[_BokehModel, list[tuple[str, str]]]:
        """Return the mark's renderer, and the rows of its tooltip."""
        source = self._linked[mark.link] if mark.link else _DataSource()
        kind, renamed = _GLYPHS[mark.kind]
        fields = {
            renamed.get(name, name): {"type": "field", "field": source.column(values)}
            for name, values in mark.data.items()
        }
        renderer = _BokehModel(
            "GlyphRenderer",
            name=mark.label or None,
            data_source=source.model,
            view=_BokehModel("CDSView"),
            glyph=_BokehModel(kind, **fields, **_style(mark, mark.colour, mark.alpha)),
        )
        if mark.link:
            chosen, others = _style(mark, mark.colour, 0.9), _style(mark, colours.GREY, 0.12)
            renderer["selection_glyph"] = _BokehModel(kind, **fields, **chosen)
            renderer["nonselection_glyph"] = _BokehModel(kind, **fields, **others)
        # Text goes in columns, which Bokeh escapes, and never in the tooltip's template.
        return renderer, [(name, f"@{source.column(text)}") for name, text in mark.tips.items()]

    def _toolbar(self, drawn: list[tuple[Mark, _BokehModel, Any]]) -> _BokehModel:
        tools = [_BokehModel(kind) for kind in ("BoxZoomTool", "PanTool", "ResetTool")]
        if linked := [renderer for mark, renderer, _ in drawn if mark.link]:
            tools.insert(0, _BokehModel("BoxSelectTool", renderers=linked))
        for tool in tools:
            self._tools[tool.kind].append(tool)
        hovers = [
            _BokehModel("HoverTool", renderers=[r], tooltips=tips) for _, r, tips in drawn if tips
        ]
        return _BokehModel("Toolbar", tools=[*tools, *hovers], active_drag=tools[0])

    def _legend(self, drawn: list[tuple[Mark, _BokehModel, Any]]) -> list[_BokehModel]:
        labelled = {mark.label: renderer for mark, renderer, _ in drawn if mark.label}
        if not (labelled and self._legend_wanted):
            return []
        self._legend_wanted = False
        items = [
            _BokehModel("LegendItem", label={"type": "value", "value": label}, renderers=[renderer])
            for label, renderer in labelled.items()
        ]
        tight = {"padding": 3, "margin": 3, "orientation": "horizontal"}
        return [_BokehModel("Legend", items=items, **tight, **_font("label_", 11))]


def _size_attributes(cell: Cell) -> Json:
    """Return the attributes of a figure that depend on how much room it has."""
    x_axis = _axis(cell.x, cell.across, cell.panel.show_x)
    y_axis = _axis(cell.y, cell.up, cell.panel.show_y)
    title = _BokehModel("Title", text=_plain(cell.title), **_font("", 12, "bold"))
    return {
        "frame_width": cell.width,
        "frame_height": cell.height,
        "min_border_left": cell.margin,
        "min_border_top": cell.headroom,
        "title": title if cell.title else None,
        "below": [x_axis],
        "left": [y_axis],
        "center": [
            _BokehModel("Grid", dimension=at, axis=axis, **_paint("grid_line", 0.08))
            for at, axis in enumerate((x_axis, y_axis))
        ],
    }


def _axis(scale: AxisRange, labels: AxisLabels, shown: bool) -> _BokehModel:
    ticks = labels.ticks
    axis = _BokehModel(
        "LogAxis" if scale.axis.log else "LinearAxis",
        visible=shown,
        ticker=_BokehModel("FixedTicker", ticks=list(ticks)),
        formatter=_BokehModel("BasicTickFormatter"),
        axis_line_color=None,
        major_tick_line_color=None,
        minor_tick_line_color=None,
        major_tick_out=0,
        minor_tick_out=0,
        major_label_text_alpha=0.8,
        **_font("major_label_", 11),
        **_font("axis_label_", 12, "bold"),
    )
    if scale.axis.log:
        axis["formatter"] = _BokehModel("PrintfTickFormatter", format="%.6g")
    elif scale.axis.categories:
        axis["major_label_overrides"] = _map([(at, _plain(text)) for at, text in ticks.items()])
    elif ticks:  # These follow a zoom. Asked for three, Bokeh may give one, which is no scale.
        axis["ticker"] = _BokehModel("BasicTicker", desired_num_ticks=max(4, len(ticks)))
        if scale.is_plain:  # Bokeh's own format has 100000 as 1.000e+5.
            axis["formatter"] = _BokehModel("PrintfTickFormatter", format="%.14g")
    if not scale.axis.categories:
        axis["major_label_policy"] = _BokehModel("NoOverlap")
    if labels.upright:
        axis["major_label_orientation"] = math.pi / 2
    if labels.name:
        axis["axis_label"] = _plain(labels.name)
    return axis


def _style(mark: Mark, colour: str, alpha: float) -> Json:
    fill = {"fill_color": colour, "fill_alpha": alpha}
    if mark.kind == "band":
        return fill
    if mark.kind in ("bars", "dots"):
        return fill | {"line_color": None} | ({"size": mark.size} if mark.kind == "dots" else {})
    stroke = {"line_color": colour, "line_alpha": alpha, "line_width": mark.size}
    return stroke | {"line_cap": "round", "line_dash": "dashed" if mark.dashed else "solid"}


def _paint(prefix: str, alpha: float) -> Json:
    return {f"{prefix}_color": colours.INK, f"{prefix}_alpha": alpha}


def _font(prefix: str, size: int, style: str = "normal") -> Json:
    font = {"color": colours.INK, "font": _FONT, "font_size": f"{size}px", "font_style": style}
    return {f"{prefix}text_{name}": value for name, value in font.items()}


def _plain(text: str) -> _BokehModel:
    return _BokehModel("PlainText", text=text)  # A bare string between dollar signs is read as TeX.


def _map(entries: Iterable[tuple[Any, Any]]) -> Json:
    return {"type": "map", "entries": entries}


def _numbers(values: Floats) -> _Column:
    """Return plain JSON numbers, as Bokeh's encoding of binary arrays differs between releases."""
    rows = _rounded(np.atleast_2d(values))
    listed = rows.tolist()
    for row, at in np.argwhere(~np.isfinite(rows)):
        listed[row][at] = {"type": "number", "value": "nan"}
    return _Column(listed if values.ndim == 2 else listed[0])


def _rounded(values: Floats) -> Floats:
    """Round to five digits, or to more where that would draw 1,000,000 ± 0.01 as a few stripes."""
    finite = values[np.isfinite(values)]
    if not len(finite) or not np.ptp(finite):
        return values
    digits = 5 + max(0, math.ceil(math.log10(np.abs(finite).max() / np.ptp(finite))))
    with np.errstate(all="ignore"):
        shift = 10 ** (digits - np.ceil(np.log10(np.abs(values)))).clip(-300, 300)
        return np.asarray((values * shift).round() / shift)
