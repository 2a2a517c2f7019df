"""Reads what stands before the ~: the outcome, and additions to it such as `| weights(w)`."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from stanmagic.errors import did_you_mean
from stanmagic.formula.lacking import PASTE_IT, not_here
from stanmagic.formula.lexer import (
    COUNTS,
    Atom,
    FormulaError,
    FormulaToken,
    FormulaTokens,
    as_text,
    atom,
    end_of,
    split,
)

# Each addition's arguments, in the order in which they may go unnamed, and an example.
_ADDITIONS = {
    "trials": (("x",), "trials(n)"),
    "weights": (("x",), "weights(w)"),
    "se": (("x", "sigma"), "se(s) or se(s, sigma=True)"),
    "cens": (("x", "y2"), "cens(c)"),
    "trunc": (("lb", "ub"), "trunc(lb=0), trunc(ub=10) or trunc(lb=0, ub=10)"),
}
_TRUTHS = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}


@dataclass(frozen=True)
class LeftSide:
    """The outcome, and whatever else is said about its values."""

    name: str
    value: Atom
    trials: Atom | None = None
    failures: Atom | None = None  # If the trials were given as cbind(successes, failures).
    weights: Atom | None = None
    se: Atom | None = None
    has_sigma_beside_se: bool = False
    censoring: Atom | None = None
    lower: Atom | None = None
    upper: Atom | None = None

    def additions(self) -> Iterator[Atom]:
        """Yield every expression but the outcome's own."""
        parts = self.trials, self.weights, self.se, self.censoring, self.lower, self.upper
        return filter(None, parts)


def read_left_side(tokens: FormulaTokens) -> LeftSide:
    (_, first), *rest = split(tokens, "|")
    if not (first and rest and _starts_with_call(rest[0][1])):
        return _outcome(tokens)  # Any | is then an "or" of two conditions.
    if len(rest) > 1:
        raise FormulaError("what follows the outcome's | is joined with +: y | se(s) + weights(w).")
    side, seen = _outcome(first), set[str]()
    for _, part in split(rest[0][1], "+"):
        if not _starts_with_call(part) or end_of(part, 1) != len(part):
            raise FormulaError(f"after the outcome's |, {as_text(part)} {_one_of_the_additions()}")
        if part[0].text in seen:
            raise FormulaError(f"it has {part[0]}() twice.")
        seen.add(part[0].text)
        side = _with_addition(side, part)
    return side


def _starts_with_call(tokens: FormulaTokens) -> bool:
    return len(tokens) > 1 and tokens[0].kind == "name" and tokens[1].is_sign("(")


def _one_of_the_additions() -> str:
    return f"is not one of {', '.join(f'{name}()' for name in _ADDITIONS)}."


def _outcome(tokens: FormulaTokens) -> LeftSide:
    if len(tokens) == 4 and tokens[1].is_sign("[") and tokens[3].is_sign("]"):
        label = tokens[2]
        if label.kind in ("name", "quoted") and label.text not in ("True", "False"):
            label = FormulaToken("text", f"'{label.text}'")
        test = atom([tokens[0], FormulaToken("sign", "=="), label])
        return LeftSide(f"{tokens[0].text}[{tokens[2].text}]", test)
    whole = atom(tokens)
    if whole.function not in ("prop", "proportion", "p", "cbind"):
        return LeftSide(whole.name, whole)
    parts = [part for _, part in split(tokens[2:-1], ",")]
    if len(parts) != 2 or not all(parts) or end_of(tokens, 1) != len(tokens):
        raise FormulaError(f"{whole.name} does not have two parts. {COUNTS}")
    successes, second = map(atom, parts)
    if whole.function != "cbind":
        return LeftSide(successes.name, successes, second)
    return LeftSide(successes.name, successes, _total(successes, parts[1]), second)


def _total(successes: Atom, failures: FormulaTokens) -> Atom:
    """Return the trials of a cbind. For `cbind(k, n - k)` that is n, so new rows need no k."""
    match tree := atom(failures).tree:
        case ast.BinOp(total, ast.Sub(), taken) if ast.dump(taken) == successes.key:
            last = split(failures, "-")[-1][1]
            return Atom(as_text(failures[: -len(last) - 1]) or as_text(failures), total)
    name = f"{successes.name} + {atom(failures).name}"
    return Atom(name, ast.BinOp(successes.tree, ast.Add(), tree))


def _with_addition(side: LeftSide, call: FormulaTokens) -> LeftSide:
    name = call[0].text
    if name not in _ADDITIONS:
        hint = did_you_mean(name, _ADDITIONS)
        raise FormulaError(f"after the outcome's |, {name}() {_one_of_the_additions()}{hint}")
    arguments = _arguments(call)
    if name == "trunc":
        lower, upper = (atom(arguments[end]) if end in arguments else None for end in ("lb", "ub"))
        return replace(side, lower=lower, upper=upper)
    if "y2" in arguments:
        advice = f"{PASTE_IT} Then add log_diff_exp of the _lcdf at the two ends, for those rows."
        raise not_here("cens() with two columns", "censoring to an interval", advice)
    values = atom(arguments["x"])
    if name == "se":
        sigma = as_text(arguments.get("sigma", ())) or "False"
        if sigma not in _TRUTHS:
            raise FormulaError(f"in {as_text(call)}, sigma is True or False.")
        return replace(side, se=values, has_sigma_beside_se=_TRUTHS[sigma])
    if name == "trials" and side.trials:
        raise FormulaError("it gives the number of trials twice.")
    field = "censoring" if name == "cens" else name
    return replace(side, **{field: values})  # type: ignore[arg-type]


def _arguments(call: FormulaTokens) -> dict[str, FormulaTokens]:
    """Return an addition's arguments by name."""
    names, example = _ADDITIONS[call[0].text]
    unreadable = FormulaError(f"{as_text(call)} is not of the form {example}.")
    arguments: dict[str, FormulaTokens] = {}
    for at, (_, part) in enumerate(split(call[2:-1], ",")):
        is_named = len(part) > 1 and part[1].is_sign("=")
        name = part[0].text if is_named else "".join(names[at : at + 1])
        value = part[2:] if is_named else part
        if name not in names or name in arguments or not value:
            raise unreadable
        arguments[name] = value
    if "x" in names and "x" not in arguments:
        raise unreadable
    return arguments
