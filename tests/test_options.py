"""The table of options, the signatures, the magics and the manual say the same."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import stanmagic
from stanmagic import Model, StanError, options
from stanmagic.engine import settings
from stanmagic.notebook import arguments
from stanmagic.notebook.magics import StanMagics
from stanmagic.notebook.sbc_magic import CalibrationMagics
from stanmagic.notebook.workflow import WorkflowMagics

NOT_OPTIONS = {"self", "sources", "model", "generator", "formula", "path"}
FUNCTIONS = [
    (Model.sample, options.SAMPLE),
    (Model.from_file, options.MODEL),
    (stanmagic.glm, options.GLM),
    (stanmagic.sbc, options.SBC),
    (stanmagic.playground, options.PLAYGROUND),
]
MAGICS = [
    (StanMagics.stan, arguments.MODEL_OPTIONS, Model, {"save", "overwrite"}),
    (StanMagics.stanf, arguments.MODEL_OPTIONS, Model.from_file, {"save", "overwrite"}),
    (StanMagics.stan_sample, arguments.SAMPLE_OPTIONS, Model.sample, set()),
    (WorkflowMagics.stan_glm, arguments.GLM_OPTIONS, stanmagic.glm, {"prior"}),
    (WorkflowMagics.stan_hmc, arguments.HMC_OPTIONS, stanmagic.playground, set()),
    (CalibrationMagics.stan_sbc, arguments.SBC_OPTIONS, stanmagic.sbc, set()),
]


def keywords(function):
    return set(inspect.signature(function).parameters) - NOT_OPTIONS


@pytest.mark.parametrize(("function", "table"), FUNCTIONS)
def test_a_signature_and_its_help_show_the_table(function, table):
    assert keywords(function) == set(table)
    shown = " ".join(function.__doc__.split())
    assert [name for name, option in table.items() if f"{name} {option.help}" not in shown] == []


def test_binding_options_are_those_of_bind():
    assert keywords(Model.bind) == set(options.BINDING | options.IMPUTE)


@pytest.mark.parametrize(("magic", "flags", "function", "own"), MAGICS)
def test_each_flag_is_a_keyword_and_is_in_the_magics_help(magic, flags, function, own):
    assert set(flags) - keywords(function) == own
    assert [name for name in flags if f"    {arguments.flag(name)} " not in magic.__doc__] == []


def test_every_setting_is_an_option_whose_help_gives_its_default():
    fields = dataclasses.fields(settings.Settings)
    assert {field.name for field in fields} == set(options.RUN) <= set(arguments.SAMPLE_OPTIONS)
    for field in fields:
        if field.default not in (None, dataclasses.MISSING):
            assert f"({field.default})" in options.RUN[field.name].help
    assert options.RUN["method"].choices == tuple(settings.METHODS)


@pytest.mark.parametrize("function", [Model.sample, stanmagic.glm, stanmagic.sbc])
def test_a_run_option_that_is_left_out_is_not_given(function):
    parameters = inspect.signature(function).parameters
    assert [name for name in options.RUN if parameters[name].default is not None] == []


def test_config_has_the_defaults_that_the_table_marks():
    marked = {name for name, each in (options.SAMPLE | options.MODEL).items() if each.config}
    assert set(StanMagics.class_trait_names(config=True)) == marked | {"widgets", "prob"}


@pytest.mark.once  # The manual is not in the wheel.
def test_the_manual_names_every_flag():
    manual = "".join(
        page.read_text("utf-8") for page in Path(__file__).parents[1].glob("docs/*.md")
    )
    flags = {arguments.flag(name) for _, known, _, _ in MAGICS for name in known}
    assert {flag for flag in flags if flag not in manual} == set()


@pytest.mark.parametrize(
    ("function", "keyword", "message"),
    [
        (Model.sample, "chain", "There is no option called chain. Did you mean chains?"),
        (Model.sample, "show_progress", "There is no option called show_progress. Use quiet=True."),
        (Model.from_file, "thread", "There is no option called thread. Did you mean threads?"),
        (stanmagic.glm, "famly", "There is no option called famly. Did you mean family?"),
        (stanmagic.sbc, "nsims", "sbc has no option called nsims. Did you mean n_sims?"),
    ],
)
def test_a_misspelt_keyword_is_named(function, keyword, message):
    with pytest.raises(StanError) as refused:
        function(None, **{keyword: 1})
    assert str(refused.value) == message


def test_the_magics_and_a_model_need_no_heavy_import():
    script = "import sys, stanmagic.notebook.magics, stanmagic.model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "xarray", "cmdstanpy"} & set(loaded)
