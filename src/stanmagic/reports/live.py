"""The widget that shows a report while the kernel lives."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import anywidget
import ipywidgets
import traitlets

from stanmagic.plots.document import Json, bokeh_version
from stanmagic.reports import page
from stanmagic.reports.background import Background
from stanmagic.reports.report import Report
from stanmagic.reports.saved import Picture
from stanmagic.runtime import cancellation

KeepPicture = Callable[
    [Picture | None], None
]  # Puts a picture in the saved notebook, or takes it out.


def _packed(text: str) -> bytes:
    return zlib.compress(text.encode(), level=2)


def _packed_json(value: Json) -> bytes:
    return _packed(json.dumps(value, separators=(",", ":"), allow_nan=False))


class BokehLibrary(anywidget.AnyWidget):
    """A hidden widget that carries BokehJS to the page, once for all of a kernel's reports."""

    _esm = "export default {}"
    source = traitlets.Bytes().tag(sync=True)
    _current: ClassVar["BokehLibrary | None"] = None

    @classmethod
    def shared(cls) -> "BokehLibrary":
        if cls._current is None or cls._current.comm is None:
            cls._current = cls(source=_packed(page.bokeh_source()))
        return cls._current


class Channel(ipywidgets.Widget):  # type: ignore[misc]
    """Carries one report's requests and answers.

    It is a plain widget because an anywidget drops every message for good, if the page stalls for
    two seconds while it starts.
    """

    def __init__(self, report: Report, keep: KeepPicture = lambda _: None) -> None:
        super().__init__()
        self._report, self._keep = report, keep
        self._workers: defaultdict[str, Background] = defaultdict(Background)
        self.on_msg(self._answer)

    def close(self) -> None:
        for worker in getattr(self, "_workers", {}).values():
            worker.cancel()
        super().close()

    def _serve(self, request: Json) -> None:
        """Answer a slow request, in stages. This runs in a background thread."""

        def send(answer: Json) -> None:
            cancellation.check()
            self.send({}, [_packed_json(answer)])

        try:
            self._report.serve(request, send, self._keep)
        except cancellation.Cancelled:
            raise
        except Exception as error:  # With no answer, the page would wait on.
            send({"request": request, "why": f"This failed: {error!r}"})

    def _answer(self, _widget: Any, request: Json, _buffers: Any) -> None:
        if "numbers" in request or "action" in request:
            self._workers[request.get("action", "")].start(partial(self._serve, request))
            return
        try:
            answer = _packed_json(self._report.answer(request))
        except (Exception, KeyboardInterrupt) as error:  # With no answer, the page would wait on.
            answer = _packed_json({"request": request, "why": f"This was not drawn: {error!r}"})
        self.send({}, [answer])


class ReportWidget(anywidget.AnyWidget):
    _esm = page.bundle("report")
    content = traitlets.Bytes().tag(sync=True)
    saved_class = traitlets.Unicode().tag(sync=True)  # Of the saved HTML, which the widget hides.
    bokeh_version = traitlets.Unicode(bokeh_version()).tag(sync=True)
    library = traitlets.Instance(BokehLibrary).tag(sync=True, **ipywidgets.widget_serialization)
    channel = traitlets.Instance(Channel).tag(sync=True, **ipywidgets.widget_serialization)

    def __init__(
        self, report: Report, saved_class: str, keep: KeepPicture = lambda _: None
    ) -> None:
        super().__init__(
            content=_packed_json(report.content()),
            saved_class=saved_class,
            library=BokehLibrary.shared(),
            channel=Channel(report, keep),
        )

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
            self.channel.close()
        super().close()
