"""The table of options. Their checks, the magics' flags, %config and all help are made from it.

To add one, give it a row here and a keyword in each function that takes its group. A row of RUN
is also a field of `Settings`, which holds its default. tests/test_options.py names what is missing.
"""

import functools
import inspect
import math
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, ParamSpec, TypeVar

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError, did_you_mean

P = ParamSpec("P")
R = TypeVar("R")

# How a magic reads what follows a flag. "value" is Python: a number, or one of the notebook's
# variables. A "path" may be a variable too.
Kind = Literal["flag", "value", "text", "list", "flag or list", "path", "paths"]


@dataclass(frozen=True)
class Rule:
    allows: Callable[[Any], bool]
    words: str  # They follow "must be".


@dataclass(frozen=True)
class Option:
    kind: Kind | None  # None if no magic has a flag for it.
    help: str
    rule: Rule | None = None  # None if whatever uses the value checks it.
    config: type | None = None  # The type of its default in %config, if it has one there.
    choices: tuple[str, ...] = ()  # For completion.
    # Other tools give some names other meanings, so another method's option is never ignored.
    only_for: tuple[str, ...] = ()


Table = Mapping[str, Option]


def _whole(low: int, high: int, kind: type = Real) -> Rule:
    def allows(value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, kind):
            return False
        number: Any = value
        return bool(low <= number <= high) and float(number).is_integer()

    return Rule(allows, f"a whole number from {low} to {high:,}")


def _between(low: float, high: float, words: str) -> Rule:
    return Rule(lambda value: isinstance(value, Real) and low < float(value) < high, words)


def _choice(
    help: str,
    *choices: str,
    aliases: tuple[str, ...] = (),
    config: type | None = None,
    only_for: tuple[str, ...] = (),
) -> Option:
    allowed = (*choices, *aliases)
    rule = Rule(lambda value: value in allowed, f"one of {', '.join(allowed)}")
    return Option("text", f"{help} One of {', '.join(choices)}.", rule, config, choices, only_for)


_POSITIVE = _between(0, math.inf, "a positive number")
_FRACTION = _between(0, 1, "a number between 0 and 1, such as 0.95")
_BOOLEAN = Rule(lambda value: isinstance(value, bool), "True or False")
_SECONDS = Rule(
    lambda value: isinstance(value, Real) and float(value) > 0, "a positive number of seconds"
)
_APPROXIMATIONS = ("advi", "pathfinder", "laplace")

MOST_CHAINS = 1000
PRESETS = {
    "quick": {"chains": 2, "iter_warmup": 300, "iter_sampling": 300},
    "balanced": {"chains": 4, "iter_warmup": 500, "iter_sampling": 500},
    "full": {"chains": 4, "iter_warmup": 1000, "iter_sampling": 1000},
}

# A default is in brackets. In a signature it is None, so that a preset can fill it.
RUN = {
    "chains": Option("value", "How many chains to run (4).", _whole(1, MOST_CHAINS), int),
    "iter_warmup": Option(
        "value",
        "The most iterations that a chain may spend on tuning (1000).",
        _whole(0, 10**9),
        int,
    ),
    "iter_sampling": Option("value", "Draws in each chain (1000).", _whole(1, 10**9), int),
    "adapt_delta": Option(
        "value", "Target acceptance; higher takes smaller steps (0.8).", _FRACTION, float
    ),
    "max_treedepth": Option("value", "Limit on a trajectory's doublings (10).", _whole(1, 30), int),
    "seed": Option("value", "The seed (drawn afresh).", _whole(0, 2**32 - 1), int),
    "thin": Option("value", "Keep one draw in this many (1).", _whole(1, 10**9), int),
    "inits": Option(
        "value",
        "Where the chains start: a radius (2), an earlier fit, pathfinder, a dict, a JSON file, or "
        "a list with one for each chain.",
        choices=("pathfinder",),
    ),
    "metric": _choice(
        "How warmup learns the posterior's shape (auto). All but auto use Stan's own warmup.",
        *("auto", "diag_e", "dense_e", "unit_e"),
        aliases=("diag", "dense", "unit"),
        config=str,
    ),
    "step_size": Option("value", "The first step size (1). With no warmup it is kept.", _POSITIVE),
    "threads_per_chain": Option("value", "Threads for reduce_sum (1).", _whole(1, 1024), int),
    "parallel_chains": Option(
        "value", "Chains that run at once (one a core, at least 4).", _whole(1, 1000), int
    ),
    "preset": _choice("Sets the chains and iterations that are not given.", *PRESETS, config=str),
    "method": _choice(
        "How to fit (nuts).", "nuts", "hmc", *_APPROXIMATIONS, "optimize", config=str
    ),
    "algorithm": _choice("ADVI's family (meanfield).", "meanfield", "fullrank", only_for=("advi",)),
    "draws": Option(
        "value", "Draws from an approximation (4000).", _whole(4, 10**9), only_for=_APPROXIMATIONS
    ),
    "iter": Option(
        "value",
        "Limit on the iterations of an approximation or an optimisation.",
        _whole(1, 10**9),
        only_for=(*_APPROXIMATIONS, "optimize"),
    ),
    "int_time": Option(
        "value", "The length of a trajectory in fixed HMC (1.5).", _POSITIVE, only_for=("hmc",)
    ),
    "jacobian": Option(
        "flag", "Optimise on the unconstrained scale (False).", _BOOLEAN, only_for=("optimize",)
    ),
}
BINDING = {
    "data": Option("value", "Another way to give one source."),
    "columns": Option(None, 'The column, or columns, of each variable: {"y": "weight"}.'),
    "levels": Option("list", "Columns of nested groups, from the outermost in."),
    "groups": Option("list", "Columns of integers that are labels, and not indexes."),
    "drop_missing": Option("flag", "Leave out the rows that lack a value."),
    "allow_nonfinite": Option("list", "Variables that may hold NaN or infinity."),
    "expressions": Option(None, 'Variables computed from columns: {"y": "log(weight)"}.'),
    "namespace": Option(
        None, "Variables for expressions to read, and the data when there is no source."
    ),
}
IMPUTE = {
    "impute": Option(
        "flag or list", "Let the model estimate missing values, of all variables or of those named."
    )
}
ROLES = {
    "posterior_predictive": Option("list", "The variables that are replicates (found by name)."),
    "log_likelihood": Option("list", "The pointwise log-likelihood (found by name)."),
}
REPORTING = {
    "omit": Option("list", "Variables, elements or globs to leave out of checks and the report."),
    "quiet": Option("flag", "Show no progress and no report.", config=bool),
}
ONE_FIT = {
    "cache": Option("flag", "Reuse a fit of the same program, data and settings.", config=bool),
    "background": Option("flag", "Return a Run at once, and leave the kernel free.", _BOOLEAN),
    "command": Option(None, "The line that advice hands back with a change (this call)."),
}
PLACEMENT = {
    "workers": Option(
        "value", "Local processes (one a core, as memory allows).", _whole(1, 1024, Integral)
    ),
    "executor": Option("value", "A Dask Client, whose workers are used in place of local ones."),
}

# What each function takes.
MODEL = {
    "include_paths": Option("paths", "Folders for #include, searched before the working folder."),
    "threads": Option("flag", "Build for reduce_sum now, and not when it is first needed."),
    "pedantic": Option("flag", "Show Stan's pedantic warnings.", config=bool),
    "first_line": Option(None, "The number that messages give to the program's first line (1)."),
}
PRIOR_ONLY = {"prior_only": Option("flag", "Draw from the prior alone.", _BOOLEAN)}
SAMPLE = BINDING | IMPUTE | RUN | PRIOR_ONLY | ROLES | ONE_FIT | REPORTING
GLM = {
    "data": Option("value", "The dataframe."),
    "family": Option("text", "The outcome's distribution (gaussian)."),
    "link": Option("text", "The family's link function, such as probit (its usual one)."),
    "priors": Option("value", 'Priors in place of the defaults, by term: {"x": "normal(0, 1)"}.'),
    **PRIOR_ONLY,
    "drop_missing": BINDING["drop_missing"],
    "impute": Option("flag", "Predict the outcome in the rows that lack it."),
    **RUN,
    **ONE_FIT,
    **REPORTING,
}
SBC = {
    "n_sims": Option("value", "How many trials to run (1000).", _whole(1, 10**6, Integral)),
    "quantities": Option(
        "value", "More to rank: a dict of functions, each of one dict with a draw and its data."
    ),
    "thin_ranks": Option(
        "value", "Rank among one draw in this many (10 / thin).", _whole(1, 10**9, Integral)
    ),
    "timeout": Option("value", "Seconds after which a trial's Stan processes end.", _SECONDS),
    **PLACEMENT,
    "checkpoint": Option("path", "A file that keeps each trial as it ends, to resume from."),
    **BINDING,
    **RUN,
    **REPORTING,
}
PLAYGROUND = {
    "target": Option("text", "A built-in density: normal, banana or funnel (normal)."),
    "seed": Option("value", "The seed (1)."),
    **BINDING,
}


def given_options(table: Table, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `values` that are options in `table` and are not None."""
    return {name: values[name] for name in table if values.get(name) is not None}


def require_valid(table: Table, values: Mapping[str, Any]) -> None:
    """Raise one error that lists every unknown name and every broken rule."""
    problems = []
    for name, value in values.items():
        if name not in table:
            problems.append(_unknown(name, table))
        elif (rule := table[name].rule) and not rule.allows(value):
            problems.append(f"{name} is {value!r}, but must be {rule.words}.")
    if problems:
        raise StanError("\n".join(problems))


def _unknown(name: str, known: Collection[str], subject: str = "There is") -> str:
    means_quiet = name.startswith("show_") and "quiet" in known  # cmdstanpy's show_progress.
    hint = " Use quiet=True." if means_quiet else did_you_mean(name, known)
    return f"{subject} no option called {name}.{hint}"


def takes(
    table: Table, subject: str = "There is", **parameters: str
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator for a function that takes the table's options.

    It describes them and the other `parameters` in the docstring, and makes a misspelt keyword a
    StanError whose message starts with `subject`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        keywords = inspect.signature(function).parameters

        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs:
                if name not in keywords:
                    raise StanError(_unknown(name, table, subject))
            return function(*args, **kwargs)

        # call_site.py knows the user's call by the name of the outermost frame of ours.
        checked.__code__ = checked.__code__.replace(co_name=function.__name__)
        functools.update_wrapper(checked, function)
        helps = {name: option.help for name, option in table.items()}
        return with_parameters(helps, **parameters)(checked)

    return decorate


def help_text(helps: Mapping[str, str]) -> str:
    """Return the Options section of a magic's docstring."""
    width = max(map(len, helps)) + 2
    rows = [
        textwrap.fill(f"    {name:<{width}}{words}", 96, subsequent_indent=" " * (width + 4))
        for name, words in helps.items()
    ]
    return "\n".join(["Options::", "", *rows])
