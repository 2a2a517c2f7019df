"""Each figure in the methods paragraph is the fit's own, and the user's text stays text."""

from pathlib import Path
from types import SimpleNamespace

import arviz as az
import mistune
import numpy as np
import pandas as pd
import pytest

import stanmagic
from stanmagic.markdown_text import code
from stanmagic.reports.write_up.quoted_program import quoted_program

SAVED = Path(__file__).parent.parent / "saved"


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"x": rng.normal(size=40), "group": list("abcd") * 10})
    return df.assign(y=rng.normal(df["x"]))


def test_a_formula_has_its_rows_priors_and_diagnostics(df, tmp_path):
    rows = df.assign(x=df["x"].mask(df.index < 3))
    fit = stanmagic.glm(
        "y ~ x + (1 | group)", rows, priors={"x": "normal(0, 3)"}, drop_missing=True, seed=7
    )
    text = str(fit.methods())
    highest = max(
        float(rhat.max()) for rhat in az.rhat(fit.to_arviz()).data_vars.values() if rhat.size
    )
    for words in [
        "`y ~ x + (1 | group)`, with the `gaussian` family and the identity link, to 37 values",
        "4 groups of `group`",
        "left out 3 other rows",
        "`normal(0, 3)` for `b[x]`",
        "4 chains of the No-U-Turn sampler",
        f"after {fit.run.warmup.iterations:,} iterations",
        f"CmdStan {fit.run.cmdstan_version} (Carpenter",
        f"stanmagic {stanmagic.__version__}, with seed 7",
        f"R-hat was {highest:.3f}",
        "- Hoffman, M. D.",
    ]:
        assert words in text
    assert stanmagic.load(fit.save(tmp_path / "fit.nc")).methods() == text


def test_a_program_is_quoted_with_what_its_data_are(model, df):
    fit = model("group_means").sample(df, expressions={"y": "x * 2"}, method="laplace", seed=1)
    text = fit.methods()
    assert "The likelihood was `y ~ normal(" in text and "`y` were given as `x * 2`" in text
    assert "Laplace approximation" in text
    assert "R-hat" not in text and "Hoffman" not in text


def test_trouble_and_its_cure_are_reported(funnel_fit):
    count = int(funnel_fit.idata["sample_stats"]["diverging"].sum())
    assert f"{count:,} of the draws diverged" in funnel_fit.methods()
    assert '**The check "Divergences" ' in funnel_fit.methods()
    assert "`real<lower=0> tau`" in funnel_fit.methods()
    mended = funnel_fit.mend(quiet=True).methods()
    assert "An earlier fit did not pass its checks. This fit" in mended


def test_imputed_values_are_counted():
    text = stanmagic.load(SAVED / "long-table-5.nc").methods()
    assert "2 values of `dose`" in text and "8 values of `y`" in text
    assert "1 missing value of `dose`" in text and "1 missing value of `y`" in text


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-[1-4].nc")), ids=lambda path: path.stem)
def test_an_older_fit_claims_no_version(path):
    assert (
        "We used CmdStan (Carpenter et al. 2017) through stanmagic,"
        in stanmagic.load(path).methods()
    )


@pytest.mark.parametrize("text", ["a`b", "`", "``x`", "<b>*a*</b> $x$ [a](b)", "a\n\n# b"])
def test_the_users_text_stays_in_its_code_span(text):
    (paragraph,) = mistune.create_markdown(renderer=None)(f"For {code(text)}.")
    assert [part["type"] for part in paragraph["children"]] == ["text", "codespan", "text"]


@pytest.mark.parametrize(
    ("transformed", "statements", "expected"),
    [
        (
            "",
            "for (r in 1:3) y ~ normal(a, 1);",
            "likelihood was `for (r in 1:3) y ~ normal(a, 1)`",
        ),
        ("", "b[1] ~ normal(0, 1); y ~ normal(a, 1);", "Any element of `b` not named there"),
        ("real<lower=0> c = a;", "y ~ normal(c, 1);", "parameters were `real<lower=0> c`"),
        ("", 'if (a > 0) reject("no"); y ~ normal(a, 1);', "The program gives its likelihood"),
        (
            "real c = exp(a); jacobian += a;",
            "y ~ normal(c, 1);",
            "The program gives its likelihood",
        ),
    ],
)
def test_a_quotation_leaves_out_nothing_that_counts(transformed, statements, expected):
    model = stanmagic.Model(
        f"data {{ vector[2] y; }} parameters {{ real a; vector[2] b; }} "
        f"transformed parameters {{ {transformed} }} model {{ {statements} }}"
    )
    unfitted = SimpleNamespace(model=model, data=model.bind({"y": [1, 2]}))
    assert expected in " ".join(quoted_program(unfitted))


def test_a_formulas_predicted_outcomes_are_not_said_to_be_left_out(df):
    rows = df.assign(y=df["y"].mask(df.index < 3))
    text = stanmagic.glm("y ~ x + (1 | group)", rows, impute=True, seed=1).methods()
    assert "predicted the outcome from the fit in 3 other rows" in text and "left out" not in text
