"""Distributions and functions that are named, or used, as in BUGS, R or Python."""

from collections.abc import Iterator
from typing import NamedTuple

from stanmagic.lang import expressions as ex
from stanmagic.lang import signatures
from stanmagic.lang import statements as st
from stanmagic.lang.distributions import DISTRIBUTIONS, density_name
from stanmagic.lang.slips.slipped_text import Placed, Slip, SlippedText
from stanmagic.lang.spans import Span


class _StansName(NamedTuple):
    name: str
    caution: str = ""  # With one, the arguments may mean something else, so nothing is corrected.


_PRECISION = (
    "It takes a standard deviation. If {1} is a precision, as in BUGS and JAGS, write "
    "{name}({0}, 1 / sqrt({1}))."
)
_HALF = "With <lower=0> in the parameter's declaration, {name}(0, scale) is a half-{name}."
_TRIALS = "It takes the number of trials, and then the probability."
_DISTRIBUTIONS = {
    "dbern": _StansName("bernoulli"),
    "dbeta": _StansName("beta"),
    "dcat": _StansName("categorical"),
    "dcauchy": _StansName("cauchy"),
    "dchisqr": _StansName("chi_square"),
    "ddirch": _StansName("dirichlet"),
    "ddirich": _StansName("dirichlet"),
    "dexp": _StansName("exponential"),
    "dgamma": _StansName("gamma"),
    "dpois": _StansName("poisson"),
    "dunif": _StansName("uniform"),
    "dbin": _StansName("binomial", _TRIALS),
    "dbinom": _StansName("binomial", _TRIALS),
    "dnorm": _StansName("normal", _PRECISION),
    "dlnorm": _StansName("lognormal", _PRECISION),
    "dmnorm": _StansName("multi_normal", "For a precision matrix, use multi_normal_prec."),
    "dt": _StansName("student_t", "It takes the degrees of freedom, a location and a scale."),
    "N": _StansName("normal", "It takes a standard deviation, and not a variance."),
    **dict.fromkeys(("HalfNormal", "half_normal", "halfnormal"), _StansName("normal", _HALF)),
    **dict.fromkeys(("HalfCauchy", "half_cauchy", "halfcauchy"), _StansName("cauchy", _HALF)),
}
_FUNCTIONS = {
    **dict.fromkeys(("ilogit", "invlogit", "plogis", "expit", "sigmoid"), _StansName("inv_logit")),
    **dict.fromkeys(("inprod", "dot"), _StansName("dot_product")),
    "qlogis": _StansName("logit"),
    "ln": _StansName("log"),
    "power": _StansName("pow"),
    "length": _StansName("num_elements"),
    "nrow": _StansName("rows"),
    "ncol": _StansName("cols"),
    "len": _StansName("size", "For the rows of a matrix, use rows."),
    "std": _StansName("sd", "It divides by n - 1."),
    "var": _StansName("variance", "It divides by n - 1."),
}
_IDIOMS = {
    **dict.fromkeys(("ifelse", "where"), "In Stan, a choice is written condition ? yes : no."),
    "c": "In Stan, an array is written {1, 2, 3}, and a vector [1, 2, 3]'.",
}


def find(text: SlippedText) -> Iterator[Slip]:
    for placed in text.statements():
        statement = placed.statement
        if isinstance(statement, st.Tilde):
            yield from _foreign_distribution(text, statement)
        elif isinstance(statement, st.Assign):
            yield from _assigned_distribution(text, statement, placed)
        elif isinstance(statement, st.AddToTarget):
            yield from _added_distribution(text, statement)
        yield from _foreign_functions(text, statement)


def _head(node: ex.Expression) -> Span:
    return Span(node.span.head, node.span.head + 1)


def _foreign_distribution(text: SlippedText, statement: st.Tilde) -> Iterator[Slip]:
    foreign, (outcome, *arguments) = statement.value, statement.expressions
    if foreign not in _DISTRIBUTIONS or (foreign != "N" and text.may_define(foreign)):
        return
    name, caution = _DISTRIBUTIONS[foreign]
    typed = [*map(text.typed, arguments)] if len(arguments) == 2 else ["mu", "tau"]
    sentence = f"Stan has no {foreign}. Use {name}. {caution.format(*typed, name=name)}".strip()
    position = outcome.span.stop + 1
    yield text.slip(Span(position, position + 1), sentence, None if caution else name, statement)


def _assigned_distribution(
    text: SlippedText, statement: st.Assign, placed: Placed
) -> Iterator[Slip]:
    """Find `y = normal(mu, 1)`."""
    call, variable = statement.right, ex.split_indexes(statement.left)[0]
    if not isinstance(call, ex.Call) or statement.value not in ("=", "<-"):
        return
    name, symbol = call.value, text.scopes.symbols.get(variable.value)
    if name not in DISTRIBUTIONS and name not in _DISTRIBUTIONS.keys() - {"N"}:
        return
    is_fixed = placed.block == "model" and symbol is not None and not symbol.is_local
    # `beta` is a function as well as a distribution.
    is_function = name in text.scopes.functions or signatures.has_function(name)
    if is_function and not is_fixed:
        return
    if placed.block == "model":
        sentence = "A distribution is given with ~. An = only sets a value."
        sign = Span(statement.left.span.stop, call.span.start)
        yield text.slip(sign, sentence, "~" if is_fixed else None, statement)
    elif placed.block in ("generated quantities", "transformed data") and name in DISTRIBUTIONS:
        sentence = f"To draw a random value, use {name}_rng."
        yield text.slip(_head(call), sentence, f"{name}_rng", statement)
    else:
        sentence = (
            "Only a parameter or data can have a distribution, given with ~ in the model block."
        )
        yield text.slip(_head(call), sentence, None, statement)


def _added_distribution(text: SlippedText, statement: st.AddToTarget) -> Iterator[Slip]:
    """Find `target += normal(y | mu, 1)`."""
    for call in statement.expressions[0].calls():
        name = call.value
        if (
            name in DISTRIBUTIONS
            and not signatures.has_function(name)
            and not text.may_define(name)
        ):
            density = density_name(name)
            sentence = f"After target +=, write the log density, {density}(y | ...)."
            has_outcome = call.parts and text.tokens[call.parts[0].span.stop].text == "|"
            yield text.slip(_head(call), sentence, density if has_outcome else None, statement)


def _foreign_functions(text: SlippedText, statement: st.Statement) -> Iterator[Slip]:
    for call in (call for root in statement.all_expressions() for call in root.calls()):
        if call.value not in _FUNCTIONS | _IDIOMS or text.may_define(call.value):
            continue
        if call.value in _IDIOMS:
            yield text.slip(_head(call), _IDIOMS[call.value], None, statement)
            continue
        name, caution = _FUNCTIONS[call.value]
        sentence = f"Stan has no {call.value}. Use {name}. {caution}".strip()
        yield text.slip(_head(call), sentence, None if caution else name, statement)
