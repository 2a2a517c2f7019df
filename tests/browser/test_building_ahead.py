"""From an edit in the browser to an executable in the cache. One program is built to its end."""

import json
import os
import urllib.error
import urllib.request

import pytest

from stanmagic import Model
from stanmagic.toolchain import cache
from stanmagic.toolchain.compiler import Compilation

from .conftest import serving
from .editing import EDITOR, Editor

pytestmark = pytest.mark.once
ROUTE = "**/stanmagic/build-ahead*"
SET_BUILD_AHEAD = """async (value) => {
  const tokens = [...jupyterapp.pluginRegistry._services.keys()];
  const token = tokens.find(({ name }) => name.endsWith(":ISettingRegistry"));
  const registry = await jupyterapp.resolveRequiredService(token);
  await registry.set("stanmagic:editor", "buildAhead", value);
}"""
# At the lowest priority, a build would wait for every other test to end.
KEEP_PRIORITY = "import os\nos.setpriority = os.sched_setscheduler = lambda *_: None\n"
WARNED = "model { print(1 / 2); }"  # Its underline shows when the editor has checked it.


@pytest.fixture(scope="module")
def server(tmp_path_factory, make_home):
    folder = tmp_path_factory.mktemp("ahead")
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(KEEP_PRIORITY)
    home = make_home(folder / "home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STANMAGIC_HOME", str(home))
        patch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep)
        with serving(folder) as running:
            yield running


@pytest.fixture(scope="module")
def editor(new_lab):
    """In a notebook that has only been opened. `editor.sent` lists what was sent to be built."""

    def note(request):
        if "stanmagic/build-ahead" in request.url:
            sent.append(request.post_data_json["code"])

    tab, sent = new_lab(), []
    tab.page.on("request", note)
    editor = Editor.in_notebook(tab, f"%%stan m\n{WARNED}")
    editor.sent = sent
    yield editor
    assert editor.faults == []
    tab.close()


def name_of(code):
    return Compilation(Model(code).build_text.text, threads=False).name


def test_only_what_this_user_typed_is_sent(editor):
    lab, sent = editor.lab, editor.sent

    def pause():
        lab.page.evaluate("new Promise((resolve) => setTimeout(resolve, 900))")

    def sends(action):
        with lab.page.expect_response(ROUTE):
            action()
        return sent.pop()

    lab.page.route(ROUTE, lambda route: route.fulfill(json={}), times=2)
    editor.expect_marks("warning", "1")
    pause()
    # As a collaborator's edit, or a reload, arrives: through the shared model.
    editor.dom.locator(".cm-content").focus()
    theirs = f"%%stan m\n{WARNED.replace('1', '3')}"
    lab.page.evaluate(f"(text) => {EDITOR}.model.sharedModel.setSource(text)", theirs)
    editor.expect_marks("warning", "3")
    pause()
    for text, severity, mark in [
        (f"%%stan m --threads\n{WARNED}", "warning", "1"),
        ("%%stan m\n#include a.stan", "info", "#include a.stan"),
        ("%%stan m\nmodel { print(zed); }", "error", "zed"),
    ]:
        editor.write("")
        editor.keys.insert_text(text)
        editor.expect_marks(severity, mark)
        pause()
    lab.page.evaluate(SET_BUILD_AHEAD, False)
    editor.write("")
    editor.keys.insert_text(f"%%stan m\n{WARNED}")
    editor.expect_marks("warning", "1")
    pause()
    lab.page.evaluate(SET_BUILD_AHEAD, True)
    assert sent == []

    editor.write("")
    code = f"{WARNED}\ngenerated quantities {{ }}"
    assert sends(lambda: editor.keys.insert_text(f"%%stan m\n{code}")) == code
    assert "// generated" in sends(lambda: editor.keys.press("Control+/", delay=100))
    assert sent == []


def test_an_edit_is_built_in_place_of_the_one_before(editor, children_with, wait_for):
    def press(key):
        with editor.page.expect_response(ROUTE):
            editor.keys.press(key)

    first, second = (f"parameters {{ real {name}; }}" for name in ("a", "ab"))
    editor.write("%%stan m\nparameters { real ‸; }")
    press("a")
    compiler = wait_for(lambda: children_with("-model.hpp"))[0]
    compiler.suspend()  # So that it cannot end before the next edit.
    press("b")
    name = name_of(second)
    wait_for(lambda: cache.lookup(name))
    assert not compiler.is_running() and not cache.lookup(name_of(first))
    assert Model(second).start_build().result.done()


def post(server, body, signed_in=True):
    headers = {"Authorization": f"token {server.token}"} if signed_in else {}
    url = f"{server.url}stanmagic/build-ahead"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_the_server_takes_only_a_small_program_from_a_signed_in_user(server):
    assert post(server, {"code": ""}, signed_in=False) == 403
    assert post(server, {"code": 1}) == post(server, [1]) == 400
    assert post(server, {"code": " " * 200_000}) == 413
    assert post(server, {"code": ""}) == {"accepted": True}


def test_an_administrator_can_turn_it_off(tmp_path, monkeypatch, children_with):
    monkeypatch.setenv("STANMAGIC_BUILD_AHEAD", "0")
    with serving(tmp_path) as server:
        assert post(server, {"code": WARNED}) == {"accepted": False}
        workers = children_with("ahead_worker")
        assert not [each for each in workers if "STANMAGIC_BUILD_AHEAD" in each.environ()]
