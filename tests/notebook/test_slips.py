"""A mistyped line changes nothing, and comes back corrected. test_course.py tries many more."""

import numpy as np
import pytest

from stanmagic import DataError, StanError

LINE = "fit = %stan_sample m df y=mass"


@pytest.fixture
def run(notebook, program, plots_of_land):
    frame = plots_of_land.rename(columns={"y": "mass"}).assign(other=1.0)
    notebook("%%stan m\n" + program("group_means"), df=frame)
    return notebook


def refusal(run, cell):
    before = {name: value for name, value in run().items() if name[0] != "_"}
    with pytest.raises(StanError) as raised:
        run(cell)
    assert all(run()[name] is value for name, value in before.items()) and "fit" not in run()
    return str(raised.value)


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        ("fit = %stan m df y=mass", LINE),
        ("fit <- %stan-sample m, df, y=mass", LINE),
        ("fit = %stan_sample(m, df, y=mass, seed=1)", f"{LINE} --seed 1"),
        ('fit = %stan_sample df "m" mass', LINE),
        ("fit = %stan_sample m df y ~ mass", LINE),
        (f"{LINE} drop_missing=True", f"{LINE} --drop-missing"),
        (f"{LINE} --dropna --iter 200", f"{LINE} --drop-missing --iter-sampling 200"),
        (f"{LINE} cache=False, omit=['mu']", f"{LINE} --no-cache --omit mu"),
        ("%%stan m df y=mass", "%stan_sample m df y=mass"),
        ("for i in [1]:\n    fit = stan_sample m df y=mass", LINE),
        (
            "%stan_sample m df.assign(thin=1) y=mass - thin chains=2",
            "%stan_sample m df.assign(thin=1) y=mass - thin --chains 2",
        ),
        ("%stan_hmc funnel", "%stan_hmc --target funnel"),
    ],
)
def test_the_line_that_is_offered_runs(run, typed, corrected):
    assert refusal(run, typed).endswith(f".\nWrite:\n  {corrected}")
    run(corrected)


@pytest.mark.parametrize(
    "typed",
    ["%stan_glm mass ~ group, data=df", "%stan_glm df mass ~ group", "%stan mass ~ group df"],
)
def test_a_formula_is_offered_with_its_data(run, typed):
    assert refusal(run, typed).endswith("Write:\n  %stan_glm mass ~ group --data df")


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("%stan_sample m df y=msas --dropna", "Did you mean mass?"),
        ("%stan_sample m df y=mass chains=0", "must be a whole number"),
        ("%stan_glm mass ~ grop, data=df", "Did you mean"),
        ("%stan_sample m df y=mass --keep-missing", "The options are"),
        ("%stan_sample m df y=mass --noprior-only", "The options are"),
        ("%stan_sample m df y=mass sample_prior='yes'", "no such variable"),
        ("%stan_sample m df y=mass speed=3", "no such variable"),
        ("%stan_sample gone df[~df.mass.isna()]", "There is no model or data called gone"),
        ("%stan m df", "no value was found"),
        ("%%stan m", "no program in this cell"),
        ("data { int N; }", "%%stan my_model"),
        ("import math\n%%stan other\ndata { int N; }", "Move what is above it"),
        ("%%stan other --data df\ndata { int N; }", "in the next cell"),
    ],
)
def test_a_line_that_would_still_fail_is_not_offered(run, typed, words):
    said = refusal(run, typed)
    assert words in said and "Write:" not in said


@pytest.mark.parametrize(
    "cell",
    [
        'kept = """\n%stan-sample m\n%%stan a\ndata { }"""',
        "stan_sample = 3\nkept = (7\n  %stan_sample)",
        "stan_sample = len\nkept = stan_sample ([1])",
        "%%capture kept\nprint('''\n%%stan a\nmodel { }''')",
        "data = {1: 2}\nkept = data",
    ],
)
def test_python_that_only_looks_like_a_slip_runs(run, cell):
    assert "kept" in run(cell)


def test_log_needs_no_np_and_takes_no_base(run):
    model, frame = run()["m"], run()["df"]
    bound = model.bind(frame, expressions={"y": "log(mass + 10)"})
    np.testing.assert_array_equal(bound.values["y"], np.log(frame.mass + 10))
    fit = run("fit = %stan_sample m df y=log(mass+10) --quiet --seed 1")["fit"]
    assert len(fit.expected(frame.head(2)).to_frame()) == 2
    with pytest.raises(DataError, match="log takes one argument"):
        model.bind(frame, expressions={"y": "log(mass, other)"})
