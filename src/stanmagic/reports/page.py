"""A report as one HTML file, and the scripts that it shares with the widget."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from markupsafe import Markup

_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
</head>
<body style="max-width:66em;margin:2em auto;padding:0 1em;font:14px system-ui,sans-serif">
<div id="saved">{saved}</div>
<script type="application/json" id="content">{content}</script>
<script type="application/json" id="bokeh">{bokeh}</script>
<script type="module">{script}</script>
</body>
</html>
""")


def bundle(name: str) -> str:
    """Return the JavaScript that the package's build made of js/src/widgets/entries/NAME.ts."""
    return (Path(__file__).parent / "bundles" / f"{name}.js").read_text(encoding="utf-8")


def bokeh_source() -> str:
    """Return the installed BokehJS.

    Importing bokeh to ask where it lies would take half a second.
    """
    spec: Any = find_spec("bokeh")
    return (Path(spec.origin).parent / "server/static/js/bokeh.min.js").read_text(encoding="utf-8")


def html(title: str, content: dict[str, Any], saved: Markup) -> str:
    """Return the whole page. `saved` is what a reader with scripts turned off sees."""
    return _PAGE.format(
        title=title,
        saved=saved,
        content=_inert(content),
        bokeh=_inert(bokeh_source()),
        script=Markup(bundle("page")),
    )


def _inert(value: object) -> Markup:
    """Return JSON in which no label can end the <script> around it."""
    return Markup(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"))
