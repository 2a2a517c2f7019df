"""Learns from the fitted rows what each column or call in a formula stands for."""

import ast
import inspect
import math
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from stanmagic.data.labels import NUMBER, find_labels, natural_key, to_label
from stanmagic.data.readings import Columns, Computed, Curves, Factor, Label, Labels, Numbers, Ranks
from stanmagic.data.sources.apply_reading import finite_numbers, read
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.rowwise import (
    COLUMN_PREFIX,
    columns_in,
    freeze,
    kind_of_values,
    literal,
)
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.wording import in_expression, misread_file_advice, shown, shown_all
from stanmagic.errors import DataError, StanError, did_you_mean
from stanmagic.formula.lexer import COUNTS, Atom

CURVE_NAMES = ("poly", "bs", "cr", "cc")
_CODINGS = ("Treatment", "Sum")
_CONSTANTS = {"pi": math.pi, "np.pi": math.pi}
_ELEMENTWISE = {
    *(name for name, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature),
    *("where", "clip", "round"),
}
_R_NAMES = {"ifelse": "where", "pmin": "minimum", "pmax": "maximum", "ceiling": "ceil"}
_LABELLING = ("C", "S", "T", "factor", "as.factor", "relevel")
_HINTS = {
    "c": "For categories write factor(column).",
    **dict.fromkeys(("cbind", "trials"), COUNTS),
    **{
        term.partition("(")[0]: f"It goes after the outcome, as in y | {term} ~ x."
        for term in ("weights(w)", "se(s)", "cens(c)", "trunc(lb=0)")
    },
    **dict.fromkeys(("ns", "tp"), "For a smooth curve write s(x), or cr(x, df=5)."),
    "ln": "Write log.",
    "offset": "An offset is added by itself, after the ~.",
    **dict.fromkeys(
        (*CURVE_NAMES, *_LABELLING, "s", "mo"), "It makes a term, and cannot be inside one."
    ),
}
MOST_RANKS = 50
_NUMBER_LIKE = re.compile(r"[-+$€£]?[\d.,: -]*\d[\d.,]*(e[-+]?\d+)?%?", re.I)
_MONTH = (
    r"(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_TIME_LIKE = re.compile(
    rf"\d[-/.]\d\d?[-/.]\d|\d:\d\d|^\d+/\d+$|^\d+ ?[ap]\.?m\.?$"
    rf"|\d{{4}}\W?[qwm]\d|\b[qw]\d+\W\d{{4}}|{_MONTH}\W*\d|\d(st|nd|rd|th)?\W*{_MONTH}",
    re.I,
)
_MANY_LABELS = 10


def columns_of(atom: Atom, table: Table) -> list[str]:
    """Return the columns that an atom uses. Raise if the table lacks one."""
    match atom.tree:
        case ast.Call(ast.Name("C"), [inner, *_], _):
            names = columns_in(inner)  # The rest may name a coding.
        case _:
            names = columns_in(atom.tree)
    for name in sorted(names):
        if name not in table and name not in _CONSTANTS:
            near = did_you_mean(name, table.names).removeprefix(" Did you mean ")[:-1]
            hint = f"Did you mean {in_expression(near)}?"
            hint = hint if near else f"The columns are {shown_all(table.names)}."
            hint = misread_file_advice(table.names) or hint
            raise DataError(f"The formula uses {name}, which is not a column of the data. {hint}")
        if name == "Intercept":
            raise DataError(
                "Formulas add the Intercept themselves. Leave that column out, or rename it."
            )
    return sorted(name for name in names if name in table)


def factor_of(atom: Atom, table: Table) -> Factor:
    """Return how an atom is coded: as numbers, labels, ranks or curves.

    Labels have their reference label set, whether or not the design will leave it out.
    """
    if atom.function in CURVE_NAMES:
        return _curves(atom, table)
    if atom.function in _LABELLING:
        return _coded(atom, table)
    if atom.function == "mo":
        return _ranks(atom, table)
    supplied = values_of(atom, table)
    assert isinstance(supplied.reading, Columns | Computed)
    if supplied.is_numeric and supplied.categories is None:
        return Numbers(atom.name, supplied.reading)
    _require_categories(atom.name, supplied)
    labels = _labels_of(atom.name, supplied)
    return Labels(atom.name, supplied.reading, labels, labels[0])


def values_of(atom: Atom, table: Table) -> Supplied:
    """Return the atom's value in each row, with the reading that gives it."""
    tree = _Arithmetic(atom.name, table).visit(deepcopy(atom.tree))
    if isinstance(tree, ast.Name):
        supplied = read(Columns((tree.id.removeprefix(COLUMN_PREFIX),)), table)
    elif reading := freeze(tree, atom.name, table):
        supplied = read(reading, table)
    else:
        raise StanError(f"{atom.name} is not arithmetic on columns. Make it a column first.")
    if supplied.data.ndim > 1:
        raise DataError(f"{supplied.origin} holds lists. A formula takes one value in each row.")
    return supplied


def numbers_of(atom: Atom, table: Table) -> Supplied:
    supplied = values_of(atom, table)
    return replace(supplied, data=finite_numbers(supplied, atom.name), categories=None)


def labels_in_order(supplied: Supplied) -> tuple[Label, ...]:
    seen = set(supplied.distinct[1])
    declared = [label for label in supplied.categories or () if label in seen]
    return tuple(declared or sorted(seen, key=natural_key))


def _labels_of(name: str, supplied: Supplied) -> tuple[Label, ...]:
    labels = labels_in_order(supplied)
    if len(labels) < 2:
        raise DataError(
            f"{name} is {shown_all(labels)} in every row, so it has no effect to estimate."
        )
    return labels


def _require_categories(name: str, supplied: Supplied) -> None:
    """Raise for times, or numbers with one "n/a", which would get a coefficient for each value."""
    texts = [str(label) for label in supplied.distinct[1]]

    def are_mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(text)) for text in texts) > len(texts) / 2

    hardly_repeat = len(texts) > max(_MANY_LABELS, len(supplied.data) / 2)
    if supplied.categories is not None and not hardly_repeat:
        return
    otherwise = f"For a coefficient for each value, write C({in_expression(name)})."
    if kind_of_values(supplied) == "times" or are_mostly(_TIME_LIKE.search):
        column = f"df[{shown(supplied.column or name)}]"
        raise DataError(
            f"{supplied.origin} holds dates or times, such as {shown(texts[0])}. Make it a number "
            f'first, as in t = pd.to_datetime({column}); df["days"] = (t - t.min()) / '
            f"pd.Timedelta(days=1). {otherwise}"
        )
    refuse_numbers_as_text(supplied, f" {otherwise}")
    if hardly_repeat and are_mostly(re.compile(r"\d").search):
        raise DataError(
            f"{supplied.origin} holds text that hardly repeats, such as {shown(texts[0])}. If it "
            f"is a measurement or a time, convert it to numbers. {otherwise}"
        )


def refuse_numbers_as_text(supplied: Supplied, advice: str = "") -> None:
    texts = [str(label) for label in supplied.distinct[1]]
    if sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in texts) > len(texts) / 2:
        odd = min(texts, key=lambda text: text.isascii() and bool(NUMBER.fullmatch(text)))
        raise DataError(
            f"{supplied.origin} holds text that would look like numbers, such as {shown(odd)}. "
            f"Convert it to numbers.{advice}"
        )


def call_with(function: Callable[..., Any], call: ast.Call, name: str, first: Any) -> Any:
    """Call `function` with `first`, and with the call's other arguments, which are plain values."""
    rest = [_argument(argument, name) for argument in call.args[1:]]
    keywords = {keyword.arg or "": _argument(keyword.value, name) for keyword in call.keywords}
    try:
        inspect.signature(function).bind(first, *rest, **keywords)
    except TypeError as error:
        takes = ", ".join(inspect.signature(function).parameters)
        raise StanError(f"{name} cannot be read: {error}. It takes {takes}.") from None
    try:
        return function(first, *rest, **keywords)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} cannot be made: {str(error).rstrip('.')}.") from None


def _argument(node: ast.expr, name: str) -> Any:
    match node:
        case ast.Name(word) if word.removeprefix(COLUMN_PREFIX) in _CODINGS:
            return word.removeprefix(COLUMN_PREFIX), None
        case ast.Call(ast.Name(word), [], []) if word in _CODINGS:
            return word, None
        case ast.Call(ast.Name(word), [label], []) | ast.Call(
            ast.Name(word), [], [ast.keyword("reference" | "omit", label)]
        ) if word in _CODINGS:
            return word, _argument(label, name)
        case ast.Call(ast.Name("c"), items, []):  # R's way to write a list.
            return [_argument(item, name) for item in items]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise StanError(
            f"In {name}, only the first argument can use columns. Put quotes around a label."
        ) from None


def first_argument(call: ast.expr, name: str, table: Table) -> tuple[ast.Call, Supplied]:
    if not isinstance(call, ast.Call) or not call.args:
        raise StanError(f"{name} needs a column in its brackets.")
    return call, values_of(Atom(name, call.args[0]), table)


def _curves(atom: Atom, table: Table) -> Curves:
    from stanmagic.formula.splines import CURVES  # SciPy's splines are slow to import.

    call, supplied = first_argument(atom.tree, atom.name, table)
    x = finite_numbers(supplied, atom.name)
    return as_curves(
        atom.name, supplied, call_with(CURVES[atom.function or ""], call, atom.name, x)
    )


def as_curves(name: str, supplied: Supplied, basis: Any) -> Curves:
    spline, tails, labels = basis
    assert isinstance(supplied.reading, Columns | Computed)
    coefficients = tuple(map(tuple, spline.c.tolist()))
    knots = tuple(spline.t.tolist())
    return Curves(name, supplied.reading, knots, spline.k, coefficients, tails, labels)


def _ranks(atom: Atom, table: Table) -> Ranks:
    """Return the ordered labels of a call of mo. Whole numbers step by 1, as in brms."""

    def mo(x: Supplied) -> Ranks:
        labels = _labels_of(atom.name, x)
        numbers = [label for label in labels if isinstance(label, int)]
        if not x.ordered and len(numbers) < len(labels):
            column = f"df[{shown(x.column or 'x')}]"
            raise DataError(
                f"{atom.name} needs ordered categories or whole numbers, but {x.origin} holds "
                f"{shown_all(labels)}. List its categories from lowest to highest: {column} = "
                f"pd.Categorical({column}, [lowest, ..., highest], ordered=True)."
            )
        ordered = labels if x.ordered else range(min(numbers), max(numbers) + 1)
        if ordered[MOST_RANKS:]:
            raise DataError(
                f"{atom.name} would have over {MOST_RANKS} levels, from {shown(ordered[0])} to "
                f"{shown(ordered[-1])}. Merge some, or for a smooth curve write s(x)."
            )
        assert isinstance(x.reading, Columns | Computed)
        return Ranks(atom.name, x.reading, tuple(ordered))

    call, supplied = first_argument(atom.tree, atom.name, table)
    ranks: Ranks = call_with(mo, call, atom.name, supplied)
    return ranks


def _coded(atom: Atom, table: Table) -> Labels:
    """Return the labels and coding that a call of C, factor or the like asks for."""

    def C(data: Supplied, contrast: Any = None, levels: Any = None) -> Labels:
        if contrast is not None and not (isinstance(contrast, tuple) and contrast[0] in _CODINGS):
            raise ValueError("its coding is Treatment, Treatment('label'), Sum or Sum('label')")
        coding, omitted = contrast or ("Treatment", None)
        labels = _labels_of(atom.name, data)
        if levels is not None:
            listed = tuple(_label_among(level, labels) for level in levels)
            if sorted(listed, key=natural_key) != sorted(labels, key=natural_key):
                raise ValueError(f"levels must list each of {shown_all(labels)} once")
            labels = listed
        default = labels[-1 if coding == "Sum" else 0]
        omitted = default if omitted is None else _label_among(omitted, labels)
        assert isinstance(data.reading, Columns | Computed)
        return Labels(atom.name, data.reading, labels, omitted, sums_to_zero=coding == "Sum")

    def S(data: Supplied, omit: Any = None, levels: Any = None) -> Labels:
        return C(data, ("Sum", omit), levels)

    def T(data: Supplied, ref: Any = None, levels: Any = None) -> Labels:
        return C(data, ("Treatment", ref), levels)

    def factor(x: Supplied, levels: Any = None) -> Labels:
        return C(x, None, levels)

    match tree := deepcopy(atom.tree):
        case ast.Call(_, [ast.Call(ast.Name("factor" | "as.factor"), [column], []), *rest]):
            tree.args = [column, *rest]  # R needs relevel(factor(f), ref="q").
    call, supplied = first_argument(tree, atom.name, table)
    functions: dict[str, Callable[..., Labels]] = {"C": C, "S": S, "T": T, "relevel": T}
    function = functions.get(atom.function or "", factor)
    coded: Labels = call_with(function, call, atom.name, supplied)
    return coded


def _label_among(value: object, labels: tuple[Label, ...]) -> Label:
    (place,) = find_labels([to_label(value)], labels)
    if place < 0:
        raise ValueError(f"no row has {shown(value)}. The labels are {shown_all(labels)}")
    return labels[int(place)]


def with_every_label(factor: Factor) -> Factor:
    """Return the factor with a column for every label, for a block with no intercept."""
    if not isinstance(factor, Labels):
        return factor
    return replace(factor, has_mean=True) if factor.sums_to_zero else replace(factor, omitted=None)


class _Arithmetic(ast.NodeTransformer):
    """Rewrites a formula's own functions as plain arithmetic, with what they learn held fixed."""

    def __init__(self, name: str, table: Table) -> None:
        self._name, self._table = name, table

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id.removeprefix(COLUMN_PREFIX)
        return node if name in self._table else ast.Constant(_CONSTANTS[name])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        word = getattr(node.func, "id", "")
        functions: dict[str, Callable[..., Any]] = {
            "I": lambda x: x,
            "center": self._centred,
            "B": self._binary,
            "scale": self._scaled,
            "standardize": self._scaled,
            "binary": self._binary,
        }
        if word in functions and node.args:
            result: ast.expr = call_with(functions[word], node, self._name, node.args[0])
            return self.visit(result)  # type: ignore[no-any-return]
        short = _R_NAMES.get(word, word.removeprefix("np."))
        if short not in _ELEMENTWISE or node.keywords:
            raise self._unknown(word, known=short in _ELEMENTWISE or word in functions)
        function = ast.Attribute(ast.Name("np", ast.Load()), short, ast.Load())
        return ast.Call(function, [*map(self.visit, node.args)], [])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match self.generic_visit(node):
            case ast.Compare(ast.Name() as column, [ast.Eq() | ast.NotEq()], [ast.Constant(label)]):
                supplied = self._values(column)
                if (isinstance(label, str) or not supplied.is_numeric) and (
                    label not in supplied.distinct[1]
                ):
                    raise DataError(
                        f"No row of {supplied.column} is {shown(label)}, so {self._name} may be "
                        f"mistyped. It has {shown_all(labels_in_order(supplied))}."
                    )
        return node

    def _unknown(self, word: str, known: bool) -> StanError:
        if known:
            return StanError(f"In {self._name}, {word} takes its arguments in order, unnamed.")
        names = [*_ELEMENTWISE, *CURVE_NAMES, *_R_NAMES, "scale", "center", "offset", "factor", "I"]
        hint = f" {_HINTS[word]}" if word in _HINTS else did_you_mean(word, sorted(names))
        if word in self._table:
            hint = f" Is a sign missing after the column {word}?"
        return StanError(
            f"{word} is not a function that formulas have there.{hint} Compute anything else as a "
            "column first."
        )

    def _values(self, x: ast.expr) -> Supplied:
        return values_of(Atom(self._name, x), self._table)

    def _centred(self, x: ast.expr) -> ast.expr:
        mean = finite_numbers(self._values(x), self._name).mean()
        return ast.BinOp(x, ast.Sub(), literal(mean))

    def _scaled(self, x: ast.expr) -> ast.expr:
        values = finite_numbers(self._values(x), self._name)
        if not np.ptp(values):
            raise ValueError("its column is the same in every row")
        centred = ast.BinOp(x, ast.Sub(), literal(values.mean()))
        return ast.BinOp(centred, ast.Div(), literal(values.std()))

    def _binary(self, x: ast.expr, success: Any = None) -> ast.expr:
        supplied = self._values(x)
        labels = tuple(
            sorted(supplied.distinct[1], key=str if not supplied.is_numeric else natural_key)
        )
        label = labels[0] if success is None else _label_among(success, labels)
        value = supplied.data[supplied.distinct[0] == supplied.distinct[1].index(label)][0]
        return ast.Compare(x, [ast.Eq()], [literal(value if supplied.is_numeric else label)])
