"""The probability of a statement about a fit's results, such as "b[a] > 2 * b[c]".

The statement is arithmetic, which we work out ourselves. None of it is run as Python.
"""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from stanmagic.arrays import Floats
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.expectation import cautions
from stanmagic.prediction.tables import mean_sd_and_interval
from stanmagic.presentation import HasHtml
from stanmagic.stats.width import resolve_prob

MOST_CHARACTERS = 600
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "exp": np.exp,
    "inv_logit": special.expit,
    "log": np.log,
    "logit": special.logit,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
}
_NUMBER_OR_NAME = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?P<name>[^\W\d]\w*)")
_FORM = 'A hypothesis compares two sums with one > or <, as in "b[a] > 2 * b[c]".'


class Hypotheses(HasHtml, pd.DataFrame):
    """A DataFrame with a row for each hypothesis, that says in `notes` how to read it."""

    @property
    def notes(self) -> list[str]:
        return list(self.attrs["notes"])

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])


def hypotheses(fit: FitRecord, statements: Sequence[object], prob: float | None) -> Hypotheses:
    """Do the work of `Fit.hypothesis`."""
    prob = resolve_prob(prob)
    if len(statements) == 1 and isinstance(statements[0], list | tuple):
        statements = statements[0]
    texts = [text for text in statements if isinstance(text, str)]
    if not texts or len(texts) < len(statements):
        raise StanError(f"Give each hypothesis as text, in quotes. {_FORM}")
    if fit.settings.method == "optimize":
        raise StanError("An optimised fit has one draw, and so no probabilities. Fit with NUTS.")
    table = Hypotheses(pd.DataFrame([_row(fit, text, prob) for text in texts], pd.Index(texts)))
    source = "prior" if fit.samples.is_prior else "posterior"
    reading = (
        "The mean, sd and interval are of the left side minus the right. The probability is the "
        f"share of the {source} draws in which the statement holds."
    )
    table.attrs = {"notes": [*cautions(fit), reading], "prob": prob}
    return table


def _row(fit: FitRecord, text: str, prob: float) -> dict[str, float]:
    if len(text) > MOST_CHARACTERS:
        raise StanError(f"A hypothesis may have {MOST_CHARACTERS:,} characters, and this has more.")
    arithmetic, draws = _with_names_replaced(fit, text)
    if re.search(r"(?<![<>])=", arithmetic):
        raise StanError(
            f'In "{text}": a continuous result equals any one value with probability 0. Use > or '
            '<, or ask whether it is near that value: "abs(b[a]) < 0.1".'
        )
    try:
        tree = ast.parse(arithmetic.replace("^", "**").strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise StanError(f'Cannot read "{text}". {_FORM}') from None
    match tree:
        case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS and draws:
            with np.errstate(all="ignore"):
                sides = [_value(side, draws, text) for side in (left, right)]
                gap = xr.DataArray(sides[0] - sides[1])
        case _:
            raise StanError(f'Cannot read "{text}". {_FORM}')
    if share := (~np.isfinite(gap.values)).mean():
        raise StanError(
            f'"{text}" has no finite value in {share:.1%} of the draws. Look for a division by 0, '
            "or the log or root of a negative number."
        )
    figures = {name: float(value) for name, value in mean_sd_and_interval(gap, prob).items()}
    return figures | {"probability": float(_COMPARISONS[type(sign)](*sides).mean())}


def _with_names_replaced(fit: FitRecord, text: str) -> tuple[str, dict[str, Floats]]:
    """Return the text with a plain name for each result, and the draws under those names."""
    parts, draws, at = list[str](), dict[str, Floats](), 0
    while found := _NUMBER_OR_NAME.search(text, at):
        name, end = found["name"], found.end()
        is_call = text[end:].lstrip().startswith("(")
        if name and is_call and name not in _FUNCTIONS:
            raise StanError(f'In "{text}": {name} is none of {", ".join(_FUNCTIONS)}.')
        if name and not is_call:
            element = _element_at(fit, text[found.start() :], name)
            key, end = f"result_{len(draws)}", found.start() + len(element)
            draws[key] = _draws_of(fit, element)
            parts += [text[at : found.start()], f" {key} "]
        else:
            parts.append(text[at:end])
        at = end
    return "".join([*parts, text[at:]]), draws


def _element_at(fit: FitRecord, text: str, name: str) -> str:
    """Return the name that the text starts with, and its brackets. A label may hold any text."""
    if not text[len(name) :].startswith("["):
        return name
    known = fit.samples.elements(name) if name in fit.samples.names else ()
    if matches := [element for element in known if text.startswith(element)]:
        return max(matches, key=len)
    depths = np.cumsum([(character == "[") - (character == "]") for character in text])
    closed = np.flatnonzero(depths[len(name) :] == 0)
    return text[: len(name) + closed[0] + 1] if len(closed) else text


def _draws_of(fit: FitRecord, element: str) -> Floats:
    array = fit[element]
    if array.ndim > 2 or array.dtype.kind == "c":
        example = next(iter(fit.samples.elements(element)), f"{element}[1]")
        raise StanError(f"{element} has several values. Name one, such as {example}.")
    return np.asarray(array.values, float)


def _value(node: ast.expr, draws: dict[str, Floats], text: str) -> Any:
    match node:
        case ast.Name(name) if name in draws:
            return draws[name]
        case ast.Constant(int() | float() as number):
            return np.float64(str(number))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left, draws, text), _value(right, draws, text))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, draws, text))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument, draws, text))
    raise StanError(
        f'Cannot read "{text}". It may hold results, numbers, + - * / ^ and '
        f"{', '.join(_FUNCTIONS)}."
    )
