"""What the equations say, and that their LaTeX compiles."""

import html
import re
import shutil
import subprocess

import pytest
from nbconvert.filters import clean_html
from pypdf import PdfReader

import stanmagic
from stanmagic.equations.formula_equations import formula_as_meant
from stanmagic.equations.program_equations import program_equations
from stanmagic.regression import prepare

from .formula_cases import CASES, FRAME

AWKWARD = "\\input{x}$%#&_^~ <b>é σ}"


def shown(equations):
    """The lines that a notebook shows, as plain text."""
    rows = re.sub("<div|<pre", "\n\\g<0>", str(equations._repr_html_()))
    rows = re.sub('<span style="display:none">[^<]*</span>', "", rows)
    lines = html.unescape(re.sub("<[^>]*>", "", rows)).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def test_equations_keep_their_meaning_when_an_export_removes_the_styles():
    code = """data { int N; vector[N] y, w; } parameters { real a, b; }
    model { for (i in 1:N) y[i] ~ normal((a + 1) / (b + w[i]), a ^ (b + 1)); }"""
    page = clean_html(stanmagic.Model(code).equations()._repr_html_())
    assert "y_i ∼ Normal(((a + 1) / (b + w_i)), a^{b + 1})" in re.sub("<[^>]*>", "", page)


def lines_of(code):
    return shown(stanmagic.Model(code).equations())


def of_formula(formula, frame=FRAME, family="gaussian", **options):
    model, data = prepare(formula, frame, family, **options)
    return program_equations(formula_as_meant(model.regression, data.encoder.formula, data))


def test_the_order_is_a_textbooks():
    assert lines_of("""
        data { int N, J; array[N] int g; vector[N] x, y; }
        parameters { real mu, beta; real<lower=0> tau, sigma_y; vector[J] alpha; }
        model {
          tau ~ normal(0, 2); sigma_y ~ exponential(1); mu ~ std_normal(); alpha ~ normal(mu, tau);
          vector[N] eta = alpha[g] + beta * x;
          y ~ normal(eta, sigma_y);
        }""") == [
        *("Likelihood", "yi ∼ Normal(ηi, σy) i = 1, …, N"),
        *("Definitions", "ηi = αg[i] + β xi i = 1, …, N"),
        *("Levels", "αj ∼ Normal(μ, τ) j = 1, …, J"),
        *("Priors", "τ ∼ Normal+(0, 2)", "σy ∼ Exponential(1)", "μ ∼ Normal(0, 1)", "β ∼ Flat"),
        "The arguments are as in Stan: Normal(mean, sd); Exponential(rate).",
        "A raised + means the positive half of the distribution.",
    ]


@pytest.mark.parametrize(
    ("declaration", "statements", "expected"),
    [
        ("real<lower=0> a;", "a ~ normal(1, 2);", "a ∼ Normal(1, 2) a ≥ 0"),
        ("real<lower=0, upper=3> a;", "a ~ normal(0, 2);", "a ∼ Normal(0, 2) 0 ≤ a ≤ 3"),
        ("real a;", "a ~ normal(0, 2) T[1, ];", "a ∼ Normal(0, 2) truncated to [1, ∞]"),
        ("real a;", "a ~ normal(0, 1); a ~ normal(0, 2);", "log density += log Normal(a | 0, 2)"),
        ("real a;", "for (i in 1:3) a ~ cauchy(0, 1);", "a ∼ Flat apart from the other terms"),
        ("real a;", "a ~ normal(sqrt(2) * 3, 1);", "a ∼ Normal(√(2) · 3, 1)"),
        ("vector[2] a; real a_i;", "a ~ normal(a_i, 1);", "aj ∼ Normal(ai, 1) j = 1, 2"),
        ("real a;", "a ~ normal(7 / 2, 1);", "a ∼ Normal(trunc(72), 1)"),
        (
            "vector[2] a;",
            "a[1] ~ normal(0, 1);",
            "ai ∼ Flat i = 1, 2, where no other line gives its prior",
        ),
    ],
)
def test_a_prior_is_no_simpler_than_it_is(declaration, statements, expected):
    assert expected in lines_of(f"parameters {{ {declaration} }} model {{ {statements} }}")


def test_what_depends_on_the_order_of_statements_is_left_as_stan():
    lines = lines_of("""data { real y, z; } parameters { real a; }
        model { a ~ normal(0, 1); real m = a; y ~ normal(m, 1); m = 2 * a; z ~ normal(m, 1); }""")
    start = lines.index("The rest of the model, in Stan")
    assert lines[:start] == ["Likelihood", "z ∼ Normal(m, 1)", "Priors", "a ∼ Normal(0, 1)"]
    assert lines[start + 1 : -1] == ["real m = a;", "y ~ normal(m, 1);", "m = 2 * a;"]


def test_a_formula_has_the_users_columns_and_its_priors_numbers():
    lines = shown(of_formula("y ~ x + (1 | site)", priors={"x": "cauchy(1, 0.25)"}))
    assert "ηi = Intercept + bx · xi + rsite,site[i] i = 1, …, N" in lines
    assert {"bx ∼ Cauchy(1, 0.25)", "There are 6 groups of site."} <= set(lines)


def test_a_column_is_not_taken_for_a_parameter_of_its_name():
    lines = shown(of_formula("y ~ shape", FRAME.assign(shape=FRAME.x), "gamma"))
    assert 'ηi = Intercept + bshape · "shape"i i = 1, …, N' in lines


def test_a_flat_prior_of_a_formula_has_its_label():
    lines = shown(of_formula("y ~ x + z", priors={"x": "flat"}))
    assert [line for line in lines if "Flat" in line] == ["bx ∼ Flat"]


def test_labels_stay_text():
    equations = of_formula("y ~ f", FRAME.assign(f=FRAME.f.replace("w", f"w{AWKWARD}")))
    assert "<b>é" not in equations._repr_html_() and AWKWARD in " ".join(shown(equations))
    assert "\\input" not in equations.latex + equations._repr_markdown_()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_the_latex_compiles(model, tmp_path):
    programs = ["equations", "features", "likelihoods", "normal_forms", "shapes", "array_forms"]
    parts = [model(name).equations() for name in programs]
    parts += [of_formula(formula, FRAME, family, **more) for formula, family, more in CASES]
    parts += [of_formula("f ~ x", FRAME.assign(f=FRAME.f.replace("w", AWKWARD)), "categorical")]
    parts += [of_formula("y ~ f", FRAME.assign(f=FRAME.f.replace("w", f"w{AWKWARD}")))]
    body = "\n".join(part.latex for part in parts)
    start = r"\documentclass{article}\usepackage{amsmath}\allowdisplaybreaks\begin{document}"
    (tmp_path / "model.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "model.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    printed = "".join(page.extract_text() for page in PdfReader(tmp_path / "model.pdf").pages)
    assert printed.count("Likelihood") >= len(CASES) and "input" in printed
