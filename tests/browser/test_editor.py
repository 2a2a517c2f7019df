"""Typing Stan in JupyterLab: colours, keys, underlines and completion, beside a busy kernel."""

import pytest
from playwright.sync_api import expect

from .editing import OLD, UPGRADED, Editor

SET_PEDANTIC = """async (value) => {
  const tokens = [...jupyterapp.pluginRegistry._services.keys()];
  const token = tokens.find(({ name }) => name.endsWith(":ISettingRegistry"));
  const registry = await jupyterapp.resolveRequiredService(token);
  await registry.set("stanmagic:editor", "pedantic", value);
}"""
PROGRAM = """%%stan m
functions { real wide_lpdf(real v, data array[,] real table) { return -v; } }
data { int<lower=0> N, N_new; vector[N] y; }
parameters { real<lower=0, upper=(N > 1)> noise; }
model { real nook; for (nth in 1:N) { MODEL } }
generated quantities { AFTER }"""


def program(model="", after=""):
    return PROGRAM.replace("MODEL", model).replace("AFTER", after)


@pytest.fixture(scope="module")
def editor(new_lab):
    lab = new_lab()
    editor = Editor.in_notebook(lab, "import time; time.sleep(900)", "", "after = 1")
    lab.wait_for_kernel()
    lab.command("notebook:run-cell-and-select-next", wait=False)
    expect(lab.cell(0).locator(".jp-InputPrompt")).to_have_text("[*]:")
    yield editor
    expect(lab.cell(0).locator(".jp-InputPrompt")).to_have_text("[*]:")
    assert editor.faults == []
    lab.close()


def test_stan_is_switched_on_and_off_by_typing_the_first_line(editor):
    editor.write("‸\nreal x = 1 // half")
    comment = editor.theme_colour("comment")
    assert editor.colour("half") != comment
    editor.keys.type("%%stan")
    editor.expect_marks("error", "real")
    assert editor.colour("half") == comment
    editor.keys.type("ley")
    editor.expect_marks("error")
    assert editor.colour("half") != comment


@pytest.mark.parametrize("dark", [True, False])
def test_colours_follow_the_theme_and_a_transpose_is_no_quote(editor, dark):
    editor.lab.use_dark_theme(dark)
    editor.write(
        '%%stan m\nmodel { vector[2] v; v\' * v ~ normal(0, 1.5e3); /* a\nb */ print("x"); }'
        "\ngenerated quantities {}"
    )
    styles = {"%%stan": "meta", "model": "keyword", "vector": "def", "normal": "builtin"}
    styles |= {"1.5e3": "number", "b */": "comment", '"x"': "string"}
    styles |= {"generated": "keyword", "quantities": "keyword"}
    for text, style in styles.items():
        assert editor.colour(text) == editor.theme_colour(style), text
    assert editor.colour("v ~") == editor.colour("v;")


def test_typing_indents_as_stan_does(editor):
    wanted = """%%stan m
model {
  for (n in 1:3)
    y[n] ~ normal(0,
                  1);
  if (a) { // } "
    x = {1, 2}[1]
      + v';
  } else {
    x = 2;
  }
}"""
    editor.write("%%stan m")
    for line in wanted.splitlines()[1:]:
        editor.keys.press("Enter")
        editor.keys.type(line.strip())
    editor.expect_text(wanted)


def test_comments_are_toggled_as_stan_or_as_python(editor):
    editor.write("%%stan m\nmodel { }")
    editor.keys.press("Control+/")
    editor.expect_text("%%stan m\n// model { }")
    editor.write("model = {}")
    editor.keys.press("Control+/")
    editor.expect_text("# model = {}")


def test_a_whole_cell_is_commented_out_and_back_in(editor):
    cell = "%%stan m\n// a note\nmodel {\n}"
    editor.write(cell)
    editor.keys.press("Control+a")
    editor.keys.press("Control+/")
    editor.expect_text("# %%stan m\n# // a note\n# model {\n# }")
    editor.keys.press("Control+/")
    editor.expect_text(cell)


def test_brackets_close_match_and_fold(editor):
    editor.write("%%stan m\nmodel {\n  x = ‸ // }\n}\n// end")
    set_options = "(options) => jupyterapp.shell.currentWidget.content.activeCell.editor"
    set_options += ".setOptions(options)"
    options = ["autoClosingBrackets", "codeFolding", "matchBrackets"]
    editor.page.evaluate(set_options, dict.fromkeys(options, True))
    editor.keys.type("(v ' * v")
    editor.expect_text("%%stan m\nmodel {\n  x = (v ' * v) // }\n}\n// end")
    expect(editor.dom.locator(".cm-matchingBracket")).to_have_text(["(", ")"])
    editor.dom.locator('[title="Fold line"]:visible').click()
    expect(editor.dom.locator(".cm-line")).to_have_text(["%%stan m", "model {…}", "// end"])
    editor.page.evaluate(set_options, dict.fromkeys(options[:2], False))


@pytest.mark.parametrize(
    ("code", "marked", "message"),
    [
        ("/* é😀 */ model { zed ~ normal(0, 1); }", "zed", '"zed" not in scope'),
        ("data {\n  int N // rows\n  real y;\n}", "real", "A ; is missing after int N."),
        ("model {\n  print(1);\n\n", ";", "ends too soon"),
        ("# old\nmodel { /* 😀 */ real μ; }", "μ", "Spell it out, as mu"),
        ("data { vector y[3]; }", "y", "size"),
        ("model { real x; x <- fabs(2.0) + oops; }", "oops", '"oops" not in scope'),
        ("functions {\n#include <mine.stan>\n}\nmodel { real x = ; }", ";", "Ill-formed"),
        ("functions {\n#include <mine.stan>\n}\nmodel {\n  print(1);\n", ";", "ends too soon"),
        ("model { print(student_t_qf(0.5, 1, 0, 1)); }", "student_t_qf", "came with Stan"),
    ],
)
def test_a_mistake_is_underlined_and_is_not_called_old(editor, code, marked, message):
    editor.write(f"\n%%stan m\n{code}")
    editor.expect_marks("error", marked)
    editor.dom.locator(".cm-lintRange-error").hover()
    expect(editor.page.locator(".cm-diagnostic-error")).to_contain_text(message)
    editor.expect_marks("hint")


@pytest.mark.parametrize(
    ("slip", "marked", "sentence", "corrected"),
    [
        ("y = normal(mu, 1);", "y", "given with ~", "y ~ normal(mu, 1);"),
        ("y ~ normal(np.log(y), 1);", ".", "no np. before", "y ~ normal(log(y), 1);"),
        ("y ~ dnorm(mu, 1);", "dnorm", "is a precision", None),
        ("y ~ normal(y**2, oops);", "*", "a power is written with ^", None),
    ],
)
def test_a_slip_is_explained_and_a_certain_cure_is_one_click(
    editor, slip, marked, sentence, corrected
):
    head = "%%stan m\ndata { vector[3] y; }\nparameters { real mu; }\nmodel {\n  "
    editor.write(f"{head}{slip} // kept\n}}")
    underline = editor.dom.locator(".cm-lintRange-error")
    expect(underline.first).to_contain_text(marked)
    underline.first.hover()
    expect(editor.page.locator(".cm-diagnostic-error")).to_contain_text(sentence)
    quick_fix = editor.page.locator(".cm-diagnosticAction")
    expect(quick_fix).to_have_count(1 if corrected else 0)
    if corrected:
        quick_fix.click()
        editor.expect_text(f"{head}{corrected} // kept\n}}")
        editor.expect_marks("error")


def test_an_underline_goes_when_the_mistake_is_mended(editor):
    editor.write("%%stan m\nparameters { real mu; } model { m‸ ~ normal(1 / 2, 1); }")
    editor.expect_marks("error", "m")
    editor.keys.type("u")
    editor.expect_marks("warning", "1")
    editor.expect_marks("error")


def test_pedantic_warnings_are_a_setting_or_a_flag(editor):
    code = "parameters { real unused; } model { print(1 / 2); }"
    editor.write(f"%%stan m\n{code}")
    editor.expect_marks("warning", "1")
    for pedantic, marks in ((True, ["real unused;", "1"]), (False, ["1"])):
        editor.page.evaluate(SET_PEDANTIC, pedantic)
        editor.expect_marks("warning", *marks)
    editor.write(f"%%stan m --pedantic\n{code}")
    editor.expect_marks("warning", "real unused;", "1")


@pytest.mark.parametrize(
    "code",
    [
        'functions {\n#include "a b.stan"\n}\nmodel { target += from_the_file(1); }',
        '#include "a b.stan"\n  real y;\n}\nmodel { y ~ normal(mu, 1); }',
    ],
)
def test_an_include_is_no_error(editor, code):
    editor.write(f"%%stan m\n{code}")
    editor.expect_marks("info", '#include "a b.stan"')
    editor.expect_marks("error")


def test_a_last_brace_that_an_include_might_supply_is_a_warning(editor):
    editor.write("%%stan m\nmodel {\n  print(1);\n#include <rest.stan>\n")
    editor.expect_marks("warning", ";")
    editor.expect_marks("error")


def test_old_syntax_gets_a_hint_and_one_click_upgrades_it(editor):
    editor.write(OLD)
    editor.expect_marks("hint", "#", "real y[N]")
    editor.expect_marks("error")
    expect(editor.hover("real")).to_contain_text("array[N] real y")
    editor.dom.get_by_role("button", name="Upgrade this cell").click()
    editor.expect_text(UPGRADED)
    expect(editor.dom.get_by_role("button")).to_have_count(0)
    editor.keys.press("Control+z")
    editor.expect_text(OLD)


def test_a_mistake_below_old_syntax_is_still_found(editor):
    editor.write(OLD + "\nmodel { y ~ normal(mu, 1); }")
    editor.expect_marks("error", "mu")
    editor.expect_marks("hint", "#", "real y[N]")


def test_an_upgrade_never_overwrites_what_was_typed_meanwhile(editor):
    editor.write(OLD)
    editor.expect_marks("hint", "#", "real y[N]")
    held = []
    editor.page.route("**/stanmagic/upgrade*", lambda route: held.append(route), times=1)
    with editor.page.expect_request("**/stanmagic/upgrade*"):
        editor.dom.get_by_role("button").click()
    editor.keys.type(" // more")
    held[0].continue_()
    editor.expect_notice("edited meanwhile")
    assert editor.text == OLD + " // more"


def test_old_syntax_is_not_red_even_when_the_server_has_no_upgrader(editor):
    editor.page.route("**/stanmagic/upgrade*", lambda route: route.fulfill(body="not JSON"))
    editor.write(OLD)
    editor.expect_marks("warning", "#")
    editor.expect_marks("error")
    editor.lab.command("stanmagic:upgrade")
    editor.expect_notice("restart it")
    editor.page.unroute("**/stanmagic/upgrade*")
    assert editor.text == OLD


@pytest.mark.parametrize(
    ("text", "first", "absent"),
    [
        ("%%stan m\ndata { }\ntransformed p", ["transformed parameters"], []),
        ("%%stan m\nparameters { simp", ["simplex"], []),
        ("%%stan m\nmodel { real x = inv_lo", ["inv_logit"], []),
        ("%%stan m\nmodel { real x = reduce_", ["reduce_sum", "reduce_sum_static"], []),
        (program("y[1] = n‸"), ["noise", "nook", "nth"], ["normal"]),
        (program("y[1] = N‸"), ["N", "N_new"], []),
        (program(after="real z = no‸"), ["noise"], ["nook"]),
        (program("y ~ no‸"), ["normal", "normal_id_glm"], ["noise", "normal_rng", "norm2"]),
        (program("y ~ ‸"), ["wide", "bernoulli"], ["exp", "real", "y"]),
        (program("fo‸"), ["for"], []),
        (program().replace("-v", "tab‸"), ["table"], []),
    ],
    ids=range(11),
)
def test_completions(editor, text, first, absent):
    editor.write(text)
    offered = editor.completions()
    assert sorted(offered[: len(first)]) == sorted(first)
    assert not set(absent) & set(offered)


def test_completions_are_chosen_with_the_keyboard(editor):
    editor.write("%%stan m\ngen")
    editor.completions()
    editor.keys.press("Tab")
    editor.keys.type("int n = poisson_l")
    editor.expect_text("%%stan m\ngenerated quantities {\n  int n = poisson_l\n}")
    editor.write("%%stan m\nmodel { 1 ~ poisson")
    assert editor.completions() == ["poisson", "poisson_log", "poisson_log_glm"]
    editor.keys.press("ArrowDown")
    editor.keys.press("Enter")
    editor.keys.press("Enter")
    editor.keys.press("Tab")
    editor.expect_text("%%stan m\nmodel { 1 ~ poisson_log\n    ")


def test_tab_after_a_finished_statement_offers_nothing(editor):
    editor.write("%%stan m\nmodel {\n  print(1);‸\n}")
    editor.keys.press("Tab")
    editor.expect_text("%%stan m\nmodel {\n  print(1);  \n}")
    expect(editor.page.locator(".cm-tooltip-autocomplete, .jp-Completer:visible")).to_have_count(0)


def test_signatures_on_hover_and_on_shift_tab(editor):
    editor.write(program("y ~ gamma(noise, ‸1);", "real z = normal_lpdf(y | 0, 1);"))
    editor.keys.press("Shift+Tab")
    expect(editor.page.locator(".stanmagic-signature")).to_contain_text("shape, rate")
    editor.keys.press("Escape")
    expect(editor.page.locator(".stanmagic-signature")).to_have_count(0)
    expect(editor.hover("gamma")).to_contain_text("reals ~ gamma(reals, reals)")
    expect(editor.hover("normal_lpdf")).to_contain_text("normal_lpdf(reals | reals, reals) → real")
    expect(editor.hover("noise")).to_have_text("real<lower=0, upper=(N > 1)> noise")
