"""Reads a formula. Every character is used, or the formula is refused."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stanmagic.data.sources.rowwise import COLUMN_PREFIX, column_node, columns_in
from stanmagic.errors import StanError
from stanmagic.formula.algebra import Algebra, Term
from stanmagic.formula.lacking import PASTE_IT, not_here, refuse_lacking_terms
from stanmagic.formula.left_side import LeftSide, read_left_side
from stanmagic.formula.lexer import (
    FORM,
    MAX_LENGTH,
    Atom,
    FormulaError,
    FormulaToken,
    FormulaTokens,
    as_text,
    atom,
    check_brackets,
    end_of,
    split,
    tokenise,
)

Summands = list[tuple[str, FormulaTokens]]
MEAN = ""  # In place of a parameter's name, for the formula that has the outcome.
_INTERCEPT = FormulaToken("name", "Intercept")


@dataclass(frozen=True)
class TermList:
    """Some terms, with or without an intercept."""

    has_intercept: bool
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Bracket:
    """The terms before one |, or one ||."""

    side: TermList
    is_correlated: bool


@dataclass(frozen=True)
class Varying:
    """The terms that vary by one grouping. Effects in separate brackets are uncorrelated."""

    by: tuple[str, ...]  # More than one column for a nested or an interacted grouping.
    brackets: tuple[Bracket, ...]

    @property
    def is_intercept_only(self) -> bool:
        return not any(bracket.side.terms for bracket in self.brackets)


@dataclass(frozen=True)
class RightSide:
    """What stands after one ~."""

    common: TermList
    offsets: tuple[Atom, ...]
    varying: Mapping[str, Varying]  # By each grouping's name in Stan.
    smooths: tuple[Atom, ...]
    nestings: frozenset[str]  # The keys of the atoms before a /.
    has_intercept_as_slope: bool = False  # For `0 + Intercept`, which makes it a part of b.

    @property
    def monotonic(self) -> list[Atom]:
        return [term[0] for term in self.common.terms if term[0].function == "mo"]

    def atoms(self) -> Iterator[Atom]:
        yield from (*self.offsets, *self.smooths)
        brackets = [bracket for varying in self.varying.values() for bracket in varying.brackets]
        for side in [self.common, *(bracket.side for bracket in brackets)]:
            yield from (factor for term in side.terms for factor in term)
        for name in (name for varying in self.varying.values() for name in varying.by):
            yield Atom(name, column_node(name))


@dataclass(frozen=True)
class ParsedFormula:
    left: LeftSide
    rights: Mapping[str, RightSide]  # For MEAN, and then for any of the family's own parameters.


def parse(formula: str, columns: Sequence[str]) -> ParsedFormula:
    """Read a formula. A dot in it stands for those of `columns` that its left side does not use."""
    if not isinstance(formula, str) or len(formula) > MAX_LENGTH:
        raise StanError(f"A formula is text of at most {MAX_LENGTH:,} characters. {FORM}")
    try:
        tokens = tokenise(formula)
        check_brackets(tokens)
        refuse_lacking_terms(tokens)
        (outcome, right), *others = map(_sides, _parts(tokens))
        left = read_left_side(outcome)
        used = set().union(*(columns_in(part.tree) for part in [left.value, *left.additions()]))
        rest = [name for name in columns if name not in used]
        rights = {MEAN: _right_side(right, left, rest)}
        for parameter, right in others:
            rights[_parameter(parameter, rights)] = _right_side(right, left, rest)
        return ParsedFormula(left, rights)
    except FormulaError as error:
        raise StanError(f"The formula {formula} cannot be read: {error}") from None


def _parts(tokens: FormulaTokens) -> list[FormulaTokens]:
    """Return the formulas that are joined by semicolons, or are listed in brms's bf()."""
    is_listed = tokens[:1] == [FormulaToken("name", "bf")] and _is_bracket(tokens[1:])
    parts = split(tokens[2:-1], ",") if is_listed else split(tokens, ";")
    if any(len(part) > 1 and part[0].text == "nl" and part[1].is_sign("=") for _, part in parts):
        advice = "Write the model in a %%stan cell, where the mean can be any expression."
        raise not_here("nl = TRUE", "a non-linear formula", advice)
    return [part for _, part in parts if part] or [tokens]


def _sides(tokens: FormulaTokens) -> list[FormulaTokens]:
    sides = [part for _, part in split(tokens, "~")]
    if len(sides) > 2:
        raise FormulaError("it needs one ~, or a ; between two formulas: y ~ x; sigma ~ x.")
    if len(sides) != 2 or not all(sides):
        raise FormulaError(f"it needs one ~, with something on each side. {FORM}")
    return sides


def _parameter(tokens: FormulaTokens, earlier: Mapping[str, RightSide]) -> str:
    if len(tokens) != 1 or tokens[0].kind != "name":
        raise FormulaError(
            f"a second formula is for one of the family's own parameters, as in y ~ x; sigma ~ x, "
            f"and {as_text(tokens)} is not the name of one."
        )
    if tokens[0].text in earlier:
        raise FormulaError(f"it has two formulas for {tokens[0]}.")
    return tokens[0].text


def _right_side(tokens: FormulaTokens, left: LeftSide, other_columns: Sequence[str]) -> RightSide:
    algebra = Algebra()
    plain: Summands = []
    offsets: list[Atom] = []
    brackets: list[FormulaTokens] = []
    for sign, part in _with_dots_filled(_summands(tokens), other_columns):
        is_offset = part[0] == FormulaToken("name", "offset") and _is_bracket(part[1:])
        is_varying = _is_bracket(part) and len(split(part[1:-1], "|", "||")) > 1
        if sign == "-" and (is_offset or is_varying):
            raise FormulaError(f"{as_text(part)} can be added, but not taken away.")
        if is_offset:
            offsets.append(read_offset(atom(part)))
        elif is_varying:
            brackets.append(part[1:-1])
        else:
            plain.append((sign, part))
    named = [(sign, part) for sign, part in plain if sign != "-" and list(part) == [_INTERCEPT]]
    side = _side([summand for summand in plain if summand not in named], algebra)
    if named and side.has_intercept:
        raise FormulaError("the Intercept is there already. Leave it out, or write 0 + Intercept.")
    if len({offset.key for offset in offsets}) < len(offsets):
        raise FormulaError("it has the same offset twice.")
    if any(factor.key == left.value.key for term in side.terms for factor in term):
        raise FormulaError(f"{left.name} is on both sides of the ~. Keep it on the left.")
    _require_alone([term for term in side.terms if len(term) > 1], "in an interaction")
    smooths = tuple(term[0] for term in side.terms if term[0].function == "s")
    common = TermList(side.has_intercept, tuple(t for t in side.terms if t[0] not in smooths))
    varying = _varying(brackets, algebra)
    nestings = frozenset(algebra.nestings)
    return RightSide(common, tuple(offsets), varying, smooths, nestings, bool(named))


def _with_dots_filled(summands: Summands, columns: Sequence[str]) -> Summands:
    names = [FormulaToken("quoted", name) for name in columns]
    joined = [token for name in names for token in (FormulaToken("sign", "+"), name)][1:]
    bracketed = [FormulaToken("sign", "("), *joined, FormulaToken("sign", ")")]
    filled: Summands = []
    for sign, part in summands:
        if not names and any(token.is_sign(".") for token in part):
            raise FormulaError("the . stands for the other columns, and the data have none.")
        if len(part) == 1 and part[0].is_sign("."):
            filled += [(sign, [name]) for name in names]
        else:
            tokens = [new for old in part for new in (bracketed if old.is_sign(".") else [old])]
            filled.append((sign, tokens))
    return filled


def _require_alone(terms: Sequence[Term], place: str) -> None:
    for factor in (factor for term in terms for factor in term):
        if factor.function == "s":
            raise FormulaError(
                f"{factor.name} cannot be {place}. For a curve for each label of g, write "
                "g + s(x, by=g)."
            )
        if factor.function == "mo":
            advice = "Use the column itself there, for a separate effect of each of its labels."
            raise not_here(f"{factor.name} {place}", "a monotonic effect that varies", advice)


def read_offset(call: Atom) -> Atom:
    match call.tree:
        case ast.Call(_, [value], []):
            return Atom(call.name, value)
    raise FormulaError(f"{call.name} must hold one expression, as in offset(log(time)).")


def _is_bracket(tokens: FormulaTokens) -> bool:
    return bool(tokens) and tokens[0].is_sign("(") and end_of(tokens, 0) == len(tokens)


def _summands(tokens: FormulaTokens) -> Summands:
    """Return the parts between + and -, each with the sign before it."""
    parts = split(tokens, "+", "-")
    if len(parts) > 1 and not parts[0][1] and parts[1][0] == "-":
        parts = parts[1:]
    if not all(part for _, part in parts):
        raise FormulaError(f"a term is missing beside a sign in {as_text(tokens) or 'a bracket'}.")
    return parts


def _side(summands: Summands, algebra: Algebra) -> TermList:
    meanings = {("+", "1"): True, ("+", "0"): False, ("-", "1"): False}
    intercepts, rest = set(), []
    for sign, part in summands:
        is_number = len(part) == 1 and part[0].kind == "number"
        if is_number and (sign or "+", part[0].text) in meanings:
            intercepts.add(meanings[sign or "+", part[0].text])
        else:
            rest.append((sign, part))
    if len(intercepts) > 1:
        raise FormulaError(
            "it both adds the intercept, with 1, and takes it out. Keep one of them."
        )
    return TermList(False not in intercepts, tuple(algebra.terms(rest)))


def _varying(brackets: Sequence[FormulaTokens], algebra: Algebra) -> dict[str, Varying]:
    by_columns: dict[frozenset[str], Varying] = {}
    for tokens in brackets:
        (_, left), *others = split(tokens, "|", "||")
        if len(others) == 2 and len(others[0][1]) == 1 and others[0][0] == others[1][0] == "|":
            advice = f"Leave out |{others[0][1][0]}, and the two are uncorrelated. Or: {PASTE_IT}"
            purpose = "group effects that are correlated between two formulas"
            raise not_here(f"({as_text(tokens)})", purpose, advice)
        if len(others) > 1:
            raise FormulaError(f"({as_text(tokens)}) has more than one |.")
        ((bar, right),) = others
        side = _side(_summands(left), algebra)
        if not side.has_intercept and not side.terms:
            raise FormulaError(f"({as_text(tokens)}) has no term to vary.")
        _require_alone(side.terms, "before a |")
        for term in Algebra().terms(_summands(right)):
            by = tuple(dict.fromkeys(map(_grouping_column, term)))
            so_far = by_columns.get(frozenset(by), Varying(by, ()))
            bracket = Bracket(side, is_correlated=bar == "|")
            if bracket not in so_far.brackets:
                by_columns[frozenset(by)] = Varying(so_far.by, (*so_far.brackets, bracket))
    varying = {stan_name(grouping.by): grouping for grouping in by_columns.values()}
    if len(varying) < len(by_columns):
        raise FormulaError("two grouping columns would have the same name in Stan. Rename one.")
    return varying


def _grouping_column(part: Atom) -> str:
    """Return the column's name. A grouping is always categorical, so C(g) means g."""
    match part.tree:
        case ast.Name(name) | ast.Call(
            ast.Name("C" | "factor" | "as.factor"), [ast.Name(name)], []
        ):
            return name.removeprefix(COLUMN_PREFIX)
    raise FormulaError(f"after the |, give a column and not {part.name}. Compute it first.")


def stan_word(text: str) -> str:
    """Return as much of the text as a name in Stan can hold: letters, digits and underscores."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", letters))


def stan_name(by: Sequence[str]) -> str:
    """Return a grouping's name in Stan."""
    name = stan_word("_".join(by))
    return name if name[:1].isalpha() else f"group{name}"
