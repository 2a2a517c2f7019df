"""What the editor asks of the Jupyter server, with no kernel: upgrades, slips and early builds."""

import asyncio
import os
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from stanmagic.errors import CompileError
from stanmagic.lang import Location, upgrade
from stanmagic.lang.slips import correct_slips
from stanmagic.notebook.ahead import AheadBuilder

MOST_BYTES_AHEAD = 200_000


def describe_upgrade(text: str) -> dict[str, Any]:
    """Return the upgraded text with its changes, or the reason that it cannot be read."""
    try:
        code, changes = upgrade(text)
    except CompileError as error:
        place = error.location or Location(1, 1)
        refusal = {"line": place.line, "column": place.column, "reason": error.reason}
        return {"code": text, "changes": [], "refusal": refusal}
    described = [
        {"line": change.location.line, "column": change.location.column}
        | {"old": change.old, "new": change.new, "reason": change.reason}
        for change in changes
    ]
    return {"code": code, "changes": described}


def describe_slips(text: str) -> dict[str, Any]:
    """Return the slips in a program, and the program with those that are certain corrected."""
    corrections = correct_slips(text)
    slips = [
        {"sentence": slip.sentence, "line": slip.line, "isCorrected": slip.is_corrected}
        | {"noticedFrom": slip.noticed_on[0], "noticedTo": slip.noticed_on[-1]}
        for slip in corrections.explanations
    ]
    return {"code": corrections.code, "slips": slips}


class ProgramHandler(APIHandler):
    def program(self) -> str:
        body: object = self.get_json_body()
        text = body.get("code") if isinstance(body, dict) else None
        if not isinstance(text, str):
            raise web.HTTPError(400, 'Send a Stan program as JSON: {"code": "..."}.')
        return text


class UpgradeHandler(ProgramHandler):
    @web.authenticated
    async def post(self) -> None:
        await self.finish(await asyncio.to_thread(describe_upgrade, self.program()))


class SlipsHandler(ProgramHandler):
    @web.authenticated
    async def post(self) -> None:
        await self.finish(await asyncio.to_thread(describe_slips, self.program()))


class BuildAheadHandler(ProgramHandler):
    def initialize(self, builder: AheadBuilder) -> None:
        self._builder = builder

    # Not for those who may only read.
    @web.authenticated
    @authorized(action="execute", resource="kernels")  # type: ignore[untyped-decorator]
    async def post(self) -> None:
        if len(self.request.body) > MOST_BYTES_AHEAD:
            raise web.HTTPError(413, f"Send at most {MOST_BYTES_AHEAD:,} bytes.")
        code = self.program()
        is_on = os.environ.get("STANMAGIC_BUILD_AHEAD") != "0"
        if is_on:
            self._builder.offer(code)
        await self.finish({"accepted": is_on})


def _load_jupyter_server_extension(server: ServerApp) -> None:
    base = url_path_join(server.base_url, "stanmagic")
    routes = [
        (f"{base}/upgrade", UpgradeHandler, {}),
        (f"{base}/slips", SlipsHandler, {}),
        (f"{base}/build-ahead", BuildAheadHandler, {"builder": AheadBuilder()}),
    ]
    server.web_app.add_handlers(".*$", routes)
