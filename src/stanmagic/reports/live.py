"""The widget that shows a report while the kernel lives."""

import json
import weakref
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
from stanmagic.reports.whereabouts import Whereabouts
from stanmagic.runtime import cancellation, stopping

# Puts a picture in the saved notebook, or takes it out. It returns the notebook's new output.
KeepPicture = Callable[[Picture | None], Json]
_channels: weakref.WeakSet["Channel"] = weakref.WeakSet()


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

    # What was last tried is held here, since a page forgets it when it reloads or a cell moves.
    numbers = traitlets.Dict().tag(sync=True)  # Those of the sliders, by view.
    picture = traitlets.Dict().tag(sync=True)  # The notebook's output that shows the result.

    def __init__(
        self,
        report: Report,
        keep: KeepPicture = lambda _: {},
        locate: Callable[[], Whereabouts] = Whereabouts,
    ) -> None:
        super().__init__()
        self._report, self._keep, self._locate = report, keep, locate
        self._workers: defaultdict[str, Background] = defaultdict(Background)
        self.on_msg(self._answer)
        _channels.add(self)

    def stop(self) -> None:
        """End the slow requests, and tell the page."""
        for worker in list(self._workers.values()):
            worker.stop()

    def close(self) -> None:
        for worker in getattr(self, "_workers", {}).values():
            worker.cancel()
        super().close()

    def _serve(self, request: Json) -> None:
        """Answer a slow request, in stages. This runs in a background thread."""

        def send(answer: Json) -> None:
            cancellation.check()
            self.send({}, [_packed_json(answer)])

        def keep(picture: Picture | None) -> None:
            self.picture = self._keep(picture)

        try:
            self._report.serve(request, send, keep, self._locate)
        except cancellation.Cancelled:
            raise
        except Exception as error:  # With no answer, the page would wait on.
            send(_cut_short(request, f"This failed: {error!r}"))

    def _answer(self, _widget: Any, request: Json, _buffers: Any) -> None:
        if request.get("stop"):
            stopping.end_work()
        elif "numbers" in request or "action" in request:
            if "action" not in request:
                self.numbers = self.numbers | {request["view"]: request["numbers"]}
            self._workers[request.get("action", "")].start(
                partial(self._serve, request),
                lambda: self.send({}, [_packed_json(_cut_short(request))]),
            )
        else:
            self.send({}, [self._drawn(request)])

    def _drawn(self, request: Json) -> bytes:
        try:
            with stopping.stoppable():
                return _packed_json(self._report.answer(request))
        except KeyboardInterrupt:
            return _packed_json(_cut_short(request))
        except Exception as error:  # With no answer, the page would wait on.
            return _packed_json(_cut_short(request, f"This was not drawn: {error!r}"))


def _cut_short(request: Json, why: str = "Stopped.") -> Json:
    """Return an answer that another try may improve on."""
    return {"request": request, "why": why, "mayRetry": True}


def _stop_channels() -> None:
    for channel in list(_channels):
        channel.stop()


stopping.on_stop(_stop_channels)


class ReportWidget(anywidget.AnyWidget):
    _esm = page.bundle("report")
    content = traitlets.Bytes().tag(sync=True)
    saved_class = traitlets.Unicode().tag(sync=True)  # Of the saved HTML, which the widget hides.
    bokeh_version = traitlets.Unicode(bokeh_version()).tag(sync=True)
    library = traitlets.Instance(BokehLibrary).tag(sync=True, **ipywidgets.widget_serialization)
    channel = traitlets.Instance(Channel).tag(sync=True, **ipywidgets.widget_serialization)

    def __init__(self, report: Report, saved_class: str, channel: Channel | None = None) -> None:
        super().__init__(
            content=_packed_json(report.content()),
            saved_class=saved_class,
            library=BokehLibrary.shared(),
            channel=channel or Channel(report),
        )

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
            self.channel.close()
        super().close()
