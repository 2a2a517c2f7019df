"""A real Jupyter server and a real Chromium, which can reach nothing but that server.

The extension under test is the installed one: `uv sync` rebuilds it after a change in js/.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
SETTINGS = {
    "@jupyterlab/completer-extension/manager": {"providerTimeout": 30_000},  # For a loaded machine.
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"kernelShutdown": False},
}


@dataclass(frozen=True)
class Server:
    url: str
    token: str
    root: Path


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(home):
    """Serves both JupyterLab and Notebook 7."""
    root, token = home / "notebooks", secrets.token_hex(16)
    root.mkdir()
    for plugin, values in SETTINGS.items():
        path = home / "config/lab/user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folders = {f"JUPYTER_{name.upper()}_DIR": home / name for name in ("config", "data", "runtime")}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *("--port=0", f"--IdentityProvider.token={token}", f"--ServerApp.root_dir={root}"),
        *("--expose-app-in-browser", "--JupyterNotebookApp.expose_app_in_browser=True"),
        "--LabApp.extension_manager=readonly",
    ]
    environment = os.environ | folders | {"IPYTHONDIR": home / "ipython"}
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            while not (opened := list((home / "runtime").glob("jpserver-*-open.html"))):
                assert process.poll() is None, (home / "server.log").read_text()
                time.sleep(0.1)
            info = opened[0].with_name(opened[0].name.replace("-open.html", ".json"))
            address = json.loads(info.read_text())
            # The server writes those files a moment before it listens.
            while not is_listening(address["port"]):
                assert process.poll() is None, (home / "server.log").read_text()
                time.sleep(0.05)
            yield Server(address["url"], token, root)
        finally:
            process.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = os.environ.get("STANMAGIC_CHROMIUM") or shutil.which("chromium")
        if not path and not Path(playwright.chromium.executable_path).exists():
            pytest.skip("No Chromium was found. Run: uv run playwright install chromium")
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def scratch_labs():
    """For the benchmarks and scripts. Gives a function that opens a Lab, on a server of its own."""
    with (
        tempfile.TemporaryDirectory() as home,
        serving(Path(home)) as jupyter,
        chromium() as browser,
    ):
        yield partial(Lab, browser, jupyter)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("jupyter")) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright's event loop would stay running under other files' tests.
    with chromium() as running:
        yield running


class Lab:
    """One browser tab. `errors` holds its console errors, and `blocked` its outside requests."""

    def __init__(self, browser, server, **context):
        self.server, self.errors, self.blocked = server, [], []
        self.context = browser.new_context(
            **{"viewport": {"width": 1280, "height": 1400}} | context
        )
        self.context.route(lambda url: not url.startswith((server.url, "file:")), self._block)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        self.page.on("console", self._note)

    def _block(self, route):
        self.blocked.append(route.request.url)
        route.abort()

    def _note(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def write(self, *cells):
        """Make a notebook of code cells, and return its name."""
        name = f"{secrets.token_hex(4)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.server.root / name)
        return name

    def open(self, name, app="lab"):
        """Open a file in a workspace of its own. `app` is "lab", or "notebooks" for Notebook 7."""
        route = f"lab/workspaces/{secrets.token_hex(4)}/tree" if app == "lab" else app
        self.page.goto(f"{self.server.url}{route}/{name}?token={self.server.token}")
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.context?.isReady")
        self.page.evaluate("jupyterapp.restored.then(() => {})")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        return self

    def wait_for_kernel(self):
        session = "jupyterapp.shell.currentWidget.context.sessionContext.session"
        self.page.wait_for_function(f"{session}?.kernel?.status === 'idle'", timeout=120_000)

    def command(self, name, wait=True, **arguments):
        run = "jupyterapp.commands.execute(name, args)"
        script = f"async ([name, args]) => {{ {'await' if wait else 'void'} {run} }}"
        self.page.evaluate(script, [name, arguments])

    def run_all(self, wait=True):
        self.wait_for_kernel()
        self.command("notebook:run-all-cells", wait)

    def cell(self, index):
        return self.page.locator(".jp-Notebook:visible .jp-Cell").nth(index)

    def use_dark_theme(self, dark=True):
        theme = "JupyterLab Dark" if dark else "JupyterLab Light"
        self.command("apputils:change-theme", theme=theme)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def stop_kernels(self):
        headers = {"Authorization": f"token {self.server.token}"}
        sessions = f"{self.server.url}api/sessions"
        for session in self.context.request.get(sessions, headers=headers).json():
            self.context.request.delete(f"{sessions}/{session['id']}", headers=headers)

    def close(self):
        self.page.close()
        self.stop_kernels()
        self.context.close()


@pytest.fixture(scope="module")
def new_lab(browser, server):
    """Makes tabs that last for the module. Closing any one stops every kernel."""
    return lambda **context: Lab(browser, server, **context)


@pytest.fixture
def lab(new_lab):
    tab = new_lab()
    yield tab
    tab.close()
