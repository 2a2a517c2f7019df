"""The editor's commands, .stan files, Notebook 7, and living beside Python and other extensions."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from .editing import OLD, UPGRADED, Editor

UNTIDY = "%%stan  tidy --threads # mine\n// top\ndata{int N; // rows\n/* é */ real‸ y;}"
TIDY = "%%stan  tidy --threads # mine\n// top\ndata {\n  int N; // rows\n  /* é */\n  real y;\n}"


@pytest.fixture(scope="module")
def editor(new_lab):
    """In a notebook that has no kernel."""
    tab = new_lab()
    (tab.server.root / "Mon Cours é").mkdir()
    name = tab.write("")
    (tab.server.root / name).rename(tab.server.root / "Mon Cours é" / name)
    tab.open(f"Mon Cours é/{name}").wait_for_kernel()
    tab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    editor = Editor(tab)
    yield editor
    assert editor.faults == []
    tab.close()


def test_format_keeps_the_magic_and_comments_and_is_one_undo(editor):
    editor.write(UNTIDY)
    editor.keys.type(" ")
    typed = editor.text
    editor.keys.press("Alt+Shift+F")
    editor.expect_text(TIDY)
    editor.keys.type("!")
    editor.expect_text(TIDY.replace("real", "real!"))
    editor.keys.press("Control+z")
    editor.expect_text(TIDY)
    editor.keys.press("Control+z")
    editor.expect_text(typed)


def test_format_keeps_an_include(editor):
    editor.write("%%stan m\nfunctions{\n#include f.stan\n}\nmodel{print(1);}")
    editor.lab.command("stanmagic:format")
    assert editor.text == "%%stan m\nfunctions {\n  #include f.stan\n}\nmodel {\n  print(1);\n}"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("%%stan m\nmodel { real x }", "mend the underlined error"),
        (OLD, "upgrade the old syntax"),
        ("%%stan m\nfunctions {\n#include f.stan\n}\nmodel { f(); }", "needs the included files"),
    ],
)
def test_what_cannot_be_formatted_is_left_as_typed(editor, text, reason):
    editor.write(text)
    editor.lab.command("stanmagic:format")
    editor.expect_notice(reason)
    assert editor.text == text


def test_save_writes_current_stan_beside_the_notebook_and_asks_before_replacing(editor):
    path, dialog = (
        editor.lab.server.root / "Mon Cours é/old.stan",
        editor.page.get_by_role("dialog"),
    )

    def save(*buttons):
        editor.lab.command("stanmagic:save", wait=False)
        for name in buttons:
            dialog.get_by_role("button", name=name).click()
        expect(dialog).to_have_count(0)

    editor.write(OLD)
    save("Save")
    editor.expect_notice("old.stan, with its old syntax upgraded")
    editor.write("%%stan old\nmodel { }")
    save("Save", "Cancel")
    assert path.read_text() == UPGRADED.removeprefix("%%stan old\n") + "\n"
    save("Save", "Replace")
    editor.expect_notice("old.stan.")
    assert path.read_text() == "model { }\n"


def test_save_names_a_folder_that_is_missing(editor):
    dialog = editor.page.get_by_role("dialog")
    editor.write("%%stan mine\nmodel { }")
    editor.lab.command("stanmagic:save", wait=False)
    dialog.get_by_role("textbox").fill("models/mine")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_contain_text("There is no folder called models. Make it")
    dialog.get_by_role("button", name="Close").last.click()
    editor.lab.errors[:] = [each for each in editor.lab.errors if "/models" not in each]


def test_a_starter_is_inserted_from_the_menu_and_replaces_nothing(editor):
    editor.write("%%stan linear_model\nmodel { }")
    editor.page.get_by_role("menuitem", name="Edit", exact=True).click()
    editor.page.get_by_role("menuitem", name="Insert Stan model").click()
    editor.page.get_by_role("dialog").get_by_role("combobox").select_option("Linear regression")
    editor.page.get_by_role("button", name="Insert", exact=True).click()
    expect(editor.lab.cell(2)).to_contain_text("y ~ normal(alpha + beta * x, sigma);")
    firsts = editor.page.locator(".jp-Cell .cm-line:first-child")
    expect(firsts).to_have_text(
        ["%%stan linear_model", "%load_ext stanmagic", "%%stan linear_model_2"]
    )


def test_python_cells_are_untouched_and_cost_no_download(lab):
    ours = []
    lab.page.on("response", lambda got: "/extensions/stanmagic/" in got.url and ours.append(got))
    source = """%load_ext stanmagic
%config IPCompleter.use_jedi = False
import pyarrow
table = pyarrow.table({"height": [1], "weight": [2]})"""
    editor = Editor.in_notebook(lab, source, "")
    lab.run_all()
    for typed, offered in (("table.num_", "num_rows"), ("%stan_sample table --levels ", "weight")):
        editor.write(typed)
        editor.keys.press("Tab")
        expect(lab.page.locator(".jp-Completer")).to_contain_text(offered)
        editor.keys.press("Escape")
    editor.write("if 1:")
    editor.keys.type("\nreal y[N]; # %%stan")
    editor.expect_text("if 1:\n    real y[N]; # %%stan")
    assert not lab.page.evaluate("jupyterapp.commands.isEnabled('stanmagic:format')")
    assert 0 < sum(len(response.body()) for response in ours) < 50_000
    assert lab.page.workers == editor.faults == []


def test_running_a_cell_says_if_an_include_has_unsaved_edits(lab):
    for name in ("part.stan", "art.stan"):
        (lab.server.root / name).write_text("real a;")
    notebook = lab.write("%%stan m\nparameters {\n#include part.stan\n}")
    lab.open(notebook).wait_for_kernel()
    for name in ("art.stan", "part.stan"):
        lab.command("docmanager:open", path=name)
        lab.page.locator(".jp-FileEditor:visible .cm-content", has_text="real a;").click()
        lab.page.keyboard.type(" real b;")
    lab.command("docmanager:open", path=notebook)
    lab.run_all()
    notices = lab.page.locator(".jp-toast-message", has_text="unsaved")
    expect(notices).to_have_text([re.compile("^part.stan has unsaved edits")])


def test_a_stan_file(lab):
    text = "data { real y[2]; }\r\nmodel { y ~ normal(mu, 1); }\r\n"
    (lab.server.root / "plain.stan").write_text(text, encoding="utf-8-sig")
    editor = Editor(lab.open("plain.stan"))
    editor.expect_marks("error", "mu")
    assert editor.colour("normal") == editor.theme_colour("builtin")
    editor.write("real twice(real[] x) { return 2*x[1]; }")
    editor.expect_marks("hint", "real[]")
    editor.dom.get_by_role("button", name="Upgrade this file").click()
    editor.expect_text("real twice(array[] real x) { return 2*x[1]; }")
    lab.command("stanmagic:format")
    assert editor.text.strip() == "real twice(array[] real x) {\n  return 2 * x[1];\n}"
    editor.write("model { 1 ~ wei")
    assert editor.completions() == ["weibull"]
    assert editor.faults == []


def test_notebook_7(lab):
    editor = Editor.in_notebook(lab, OLD, app="notebooks")
    editor.dom.get_by_role("button", name="Upgrade this cell").click()
    editor.expect_text(UPGRADED)
    editor.write("%%stan m\nmodel { 1 ~ wei‸(1, 1); }")
    editor.expect_marks("error", "wei")
    assert editor.completions() == ["weibull"]
    editor.keys.press("Tab")
    editor.keys.press("Shift+Tab")
    expect(lab.page.locator(".stanmagic-signature")).to_contain_text("~ weibull(")
    editor.keys.press("Escape")
    editor.keys.press("Alt+Shift+F")
    editor.expect_text("%%stan m\nmodel {\n  1 ~ weibull(1, 1);\n}")
    (lab.server.root / "seven.stan").write_text("model { zed ~ normal(0, 1); }")
    lab.open("seven.stan", app="edit")
    editor.expect_marks("error", "zed")
    # Notebook 7 logs errors from races between its own plugins as it starts.
    assert [error for error in lab.errors if "stanmagic" in error] == lab.blocked == []


@pytest.fixture
def with_cmdstanjupyter(server, tmp_path):
    install = ["uv", "pip", "install", "-q", "--no-deps", "cmdstanjupyter==2.1.0"]
    subprocess.run([*install, "--python", sys.executable, "--target", tmp_path], check=True)
    folder = server.root.parent / "data/labextensions"
    shutil.copytree(tmp_path / "share/jupyter/labextensions", folder)
    yield
    shutil.rmtree(folder)


def test_it_loads_beside_cmdstanjupyter(lab, with_cmdstanjupyter):
    editor = Editor.in_notebook(lab, "%%stan m\nmodel { zed ~ normal(0, 1); }")
    editor.expect_marks("error", "zed")
    assert lab.page.evaluate("jupyterapp.isPluginActivated('cmdstanjupyter:plugin')")
    (lab.server.root / "both.stan").write_text("model { real x; x ~ normal(zed, 1); }")
    lab.open("both.stan")
    editor.expect_marks("error", "zed")
    assert editor.colour("real") == editor.theme_colour("def")
    assert editor.faults == []


def test_the_upgrader_answers_only_a_signed_in_user_who_sends_a_program(lab):
    def post(data, **headers):
        url = f"{lab.server.url}stanmagic/upgrade"
        return lab.context.request.post(url, data=data, headers=headers)

    assert post({"code": "# a"}).status == 403
    token = {"Authorization": f"token {lab.server.token}"}
    assert post({"code": "# a"}, **token).json()["code"] == "// a"
    assert post({"code": 1}, **token).status == post([1], **token).status == 400
    assert "limit" in post({"code": " " * 1_000_001}, **token).json()["refusal"]["reason"]
