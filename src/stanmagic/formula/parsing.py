"""Reads a formula. Every character is used, or the formula is refused."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stanmagic.data.sources.rowwise import COLUMN_PREFIX, column_node
from stanmagic.errors import StanError
from stanmagic.formula.algebra import Algebra, Term
from stanmagic.formula.lexer import (
    COUNTS,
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


@dataclass(frozen=True)
class TermList:
    """Some terms, with or without an intercept."""

    has_intercept: bool
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Varying:
    """The terms that vary by one grouping."""

    by: tuple[str, ...]  # More than one column for a nested or an interacted grouping.
    side: TermList
    correlated: bool
    brackets: tuple["Varying", ...] = ()  # Those that it was merged from, if there were several.

    @property
    def is_intercept_only(self) -> bool:
        return not self.side.terms

    @property
    def has_correlations(self) -> bool:
        """Whether its effects may be correlated.

        How many columns a term has depends on the data.
        """
        return self.correlated and not self.is_intercept_only


@dataclass(frozen=True)
class Response:
    name: str
    value: Atom
    trials: Atom | None = None


@dataclass(frozen=True)
class ParsedFormula:
    outcome: Response
    common: TermList
    offsets: tuple[Atom, ...]
    varying: Mapping[str, Varying]  # By each grouping's name in Stan.
    nestings: frozenset[str]  # The keys of the atoms before a /.

    def atoms(self) -> Iterator[Atom]:
        yield from filter(None, [self.outcome.value, self.outcome.trials, *self.offsets])
        for side in [self.common, *(varying.side for varying in self.varying.values())]:
            yield from (factor for term in side.terms for factor in term)
        for name in (name for varying in self.varying.values() for name in varying.by):
            yield Atom(name, column_node(name))


def parse(formula: str) -> ParsedFormula:
    if not isinstance(formula, str) or len(formula) > MAX_LENGTH:
        raise StanError(f"A formula is text of at most {MAX_LENGTH:,} characters. {FORM}")
    try:
        tokens = tokenise(formula)
        check_brackets(tokens)
        sides = [part for _, part in split(tokens, "~")]
        if len(sides) != 2 or not all(sides):
            raise FormulaError(f"it needs one ~, with something on each side. {FORM}")
        return _parsed(read_outcome(sides[0]), sides[1])
    except FormulaError as error:
        raise StanError(f"The formula {formula} cannot be read: {error}") from None


def read_outcome(tokens: FormulaTokens) -> Response:
    if len(split(tokens, "|")) > 1 and any(token.text == "trials" for token in tokens):
        raise FormulaError(f"| has no meaning before the ~. {COUNTS}")
    if len(tokens) == 4 and tokens[1].is_sign("[") and tokens[3].is_sign("]"):
        label = tokens[2]
        if label.kind in ("name", "quoted") and label.text not in ("True", "False"):
            label = FormulaToken("text", f"'{label.text}'")
        test = atom([tokens[0], FormulaToken("sign", "=="), label])
        return Response(f"{tokens[0].text}[{tokens[2].text}]", test)
    whole = atom(tokens)
    if whole.function not in ("prop", "proportion", "p"):
        return Response(whole.name, whole)
    parts = [part for _, part in split(tokens[2:-1], ",")]
    if len(parts) != 2 or not all(parts) or end_of(tokens, 1) != len(tokens):
        raise FormulaError(f"{whole.name} does not have two parts. {COUNTS}")
    successes, trials = map(atom, parts)
    return Response(successes.name, successes, trials)


def _parsed(outcome: Response, tokens: FormulaTokens) -> ParsedFormula:
    algebra = Algebra()
    plain: Summands = []
    offsets: list[Atom] = []
    brackets: list[FormulaTokens] = []
    for sign, part in _summands(tokens):
        is_offset = (
            part[0] == FormulaToken("name", "offset") and len(part) > 1 and _is_bracket(part[1:])
        )
        is_varying = _is_bracket(part) and len(split(part[1:-1], "|", "||")) > 1
        if sign == "-" and (is_offset or is_varying):
            raise FormulaError(f"{as_text(part)} can be added, but not taken away.")
        if is_offset:
            offsets.append(read_offset(atom(part)))
        elif is_varying:
            brackets.append(part[1:-1])
        else:
            plain.append((sign, part))
    common = _side(plain, algebra)
    if len({offset.key for offset in offsets}) < len(offsets):
        raise FormulaError("it has the same offset twice.")
    if any(factor.key == outcome.value.key for term in common.terms for factor in term):
        raise FormulaError(f"{outcome.name} is on both sides of the ~. Keep it on the left.")
    varying = _varying(brackets, algebra)
    return ParsedFormula(outcome, common, tuple(offsets), varying, frozenset(algebra.nestings))


def read_offset(call: Atom) -> Atom:
    match call.tree:
        case ast.Call(_, [value], []):
            return Atom(call.name, value)
    raise FormulaError(f"{call.name} must hold one expression, as in offset(log(time)).")


def _is_bracket(tokens: FormulaTokens) -> bool:
    return tokens[0].is_sign("(") and end_of(tokens, 0) == len(tokens)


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
    by_grouping: dict[frozenset[str], list[Varying]] = {}
    for tokens in brackets:
        (_, left), *others = split(tokens, "|", "||")
        if len(others) > 1:
            raise FormulaError(f"({as_text(tokens)}) has more than one |.")
        ((bar, right),) = others
        side = _side(_summands(left), algebra)
        if not side.has_intercept and not side.terms:
            raise FormulaError(f"({as_text(tokens)}) has no term to vary.")
        for term in Algebra().terms(_summands(right)):
            by = tuple(dict.fromkeys(map(_grouping_column, term)))
            by_grouping.setdefault(frozenset(by), []).append(Varying(by, side, bar == "|"))
    pooled = [_pooled(alike) for alike in by_grouping.values()]
    varying = {stan_name(grouping.by): grouping for grouping in pooled}
    if len(varying) < len(pooled):
        raise FormulaError("two grouping columns would have the same name in Stan. Rename one.")
    return varying


def _pooled(brackets: Sequence[Varying]) -> Varying:
    """Merge the brackets of one grouping. Effects in separate brackets are uncorrelated."""
    first, *others = brackets
    if not others:
        return first
    if any(b.correlated and b.side.has_intercept + len(b.side.terms) > 1 for b in brackets):
        raise FormulaError(
            f"put the terms that vary by {':'.join(first.by)} in one bracket, where they are "
            "correlated, or each in its own, as in (1 | g) + (0 + x | g), where they are not."
        )
    terms = {frozenset(a.key for a in term): term for b in brackets for term in b.side.terms}
    has_intercept = any(bracket.side.has_intercept for bracket in brackets)
    side = TermList(has_intercept, tuple(sorted(terms.values(), key=len)))
    return Varying(first.by, side, False, tuple(brackets))


def _grouping_column(part: Atom) -> str:
    """Return the column's name. A grouping is always categorical, so C(g) means g."""
    match part.tree:
        case ast.Name(name) | ast.Call(ast.Name("C"), [ast.Name(name)], []):
            return name.removeprefix(COLUMN_PREFIX)
    raise FormulaError(f"after the |, give a column and not {part.name}. Compute it first.")


def stan_name(by: Sequence[str]) -> str:
    """Return a grouping's name in Stan, which keeps only letters, digits and single underscores."""
    ascii_name = unicodedata.normalize("NFKD", "_".join(by)).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[A-Za-z0-9]+", ascii_name))
    return name if name[:1].isalpha() else f"group{name}"
