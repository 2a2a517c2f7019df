"""Expands `a*b`, `a/b`, `(a + b)^2` and `- a:b` into lists of terms.

formulaic does the algebra.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from formulaic import SimpleFormula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser import types as formulaic_types

from stanmagic.formula.lexer import (
    POWER,
    Atom,
    FormulaError,
    FormulaToken,
    FormulaTokens,
    as_text,
    missing_sign,
    with_atoms,
)

MOST_TERMS = 5000
_MOST_PRODUCTS = 100_000
Term = tuple[Atom, ...]


class Algebra:
    """Expands the terms of one formula.

    formulaic sees only f0, f1, ..., so it neither reads nor runs the user's expressions.
    """

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._atoms: dict[str, Atom] = {}
        self.nestings: list[str] = []  # Each atom that stood before a /.

    def terms(self, summands: Sequence[tuple[str, FormulaTokens]]) -> list[Term]:
        """Return the terms that the summands expand to, those of lower order first, as in R."""
        expanded: dict[Any, None] = {}
        for sign, tokens in summands:
            terms = self._expand(tokens)
            if sign == "-":
                _require_present(terms, expanded, as_text(tokens))
                expanded = {term: None for term in expanded if term not in terms}
            else:
                expanded |= dict.fromkeys(terms)
            _limit(len(expanded), MOST_TERMS)
        ordered = sorted(expanded, key=lambda term: term.degree)
        return [tuple(self._atoms[factor.expr] for factor in term.factors) for term in ordered]

    def _expand(self, tokens: FormulaTokens) -> Any:
        parts = with_atoms(tokens)
        _check_order(parts, as_text(tokens))
        text = " ".join(self._alias(p) if isinstance(p, Atom) else p.text for p in parts)
        try:
            tree = DefaultFormulaParser(include_intercept=False).get_ast(text)
            return self._fold(tree, as_text(tokens))
        except RecursionError:
            raise FormulaError("too many terms are in one bracket.") from None

    def _alias(self, atom: Atom) -> str:
        if atom.function == "offset":
            raise FormulaError(f"{atom.name} can only be added, by itself: y ~ x + {atom.name}.")
        alias = self._aliases.setdefault(atom.key, f"f{len(self._aliases)}")
        self._atoms.setdefault(alias, atom)
        return alias

    def _fold(self, node: Any, typed: str) -> Any:
        """Return the node's terms. Raise for an operation that would change nothing."""
        if not isinstance(node, formulaic_types.ASTNode):
            return node.to_terms()
        sign = node.operator.symbol
        left, right = (self._fold(operand, typed) for operand in node.args)
        if sign == "**":
            order = int(node.args[1].token)
            _limit(len(left) ** min(order, 20), _MOST_PRODUCTS)
            if len(left) < 2 or order < 2:
                raise FormulaError(f"{typed} makes interactions and not powers. {POWER}")
        elif sign == "-":
            _require_present(right, left, typed)
        elif sign != "+":
            _limit(len(left) * len(right), MOST_TERMS)
            if any(
                set(term_a.factors) & set(term_b.factors) for term_a in left for term_b in right
            ) and (set(left) == set(right) or len(left) == len(right) == 1):
                raise FormulaError(f"{typed} has a term interact with itself. {POWER}")
        if sign == "/":
            self.nestings += [self._atoms[f.expr].key for term in left for f in term.factors]
        if not (terms := node.operator.to_terms(left, right)):
            raise FormulaError(f"a bracket in {typed} has no term left.")
        return terms


def _limit(count: int, most: int) -> None:
    if count > most:
        raise FormulaError(f"it would make too many terms. The limit is {MOST_TERMS:,}.")


def _require_present(removed: Any, present: Any, typed: str) -> None:
    if not all(term in present for term in removed):
        raise FormulaError(
            f"a - takes a term out, and there is none to take for {typed}. For a difference write "
            "I(a - b), and put backticks around a name that has a dash."
        )


def _check_order(parts: Sequence[FormulaToken | Atom], typed: str) -> None:
    """Raise unless terms and signs take turns, and any number is the order of some interactions."""
    if any(isinstance(part, FormulaToken) and part.is_sign("|", "||") for part in parts):
        raise FormulaError("a | needs brackets of its own, added to the rest: y ~ x + (1 | group).")
    before = FormulaToken("sign", "(")
    for at, part in enumerate(parts):
        token = FormulaToken("name", part.name) if isinstance(part, Atom) else part
        follows_term = before.kind != "sign" or before.is_sign(")")
        if token.is_sign(","):
            raise FormulaError("terms are joined with +, and not with commas.")
        if token.kind == "sign" and not token.is_sign("+", "-", "*", "/", ":", "**", "(", ")"):
            raise FormulaError(
                f"{token} has no meaning between terms. For arithmetic write I({typed})."
            )
        if follows_term and (token.kind != "sign" or token.is_sign("(")):
            raise missing_sign(before, token)
        if not follows_term and token.kind == "sign" and not token.is_sign("("):
            raise FormulaError(f"in {typed}, a term is missing before the {token}.")
        if before.is_sign("**"):
            is_chained = any(getattr(p, "text", "") == "**" for p in parts[at + 1 : at + 2])
            if token.kind != "number" or not token.text.isdigit() or is_chained:
                raise FormulaError(f"{typed} makes interactions and not powers. {POWER}")
        elif token.kind in ("number", "text"):
            hint = f"For arithmetic write I({typed})."
            hint = "A column's name goes in backticks." if token.kind == "text" else hint
            raise FormulaError(f"{token} is not a term. {hint}")
        before = token
    if before.kind == "sign" and not before.is_sign(")"):
        raise FormulaError(f"a term is missing at the end of {typed}.")


def codings(
    terms: Sequence[Term], has_intercept: bool, labelled: set[str]
) -> list[list[tuple[Atom, bool]]]:
    """Return blocks of columns that span the terms, with no column twice.

    A block lists its atoms, each with whether it leaves out a reference label.
    """
    if not labelled:
        return [[(atom, False) for atom in term] for term in terms]
    atoms = {atom.key: atom for term in terms for atom in term}
    aliases = {key: f"f{at}" for at, key in enumerate(atoms)}
    # The choice depends on which factors have labels, and not on the data.
    stand_in = pd.DataFrame(
        {aliases[key]: pd.Categorical(["a", "b"]) if key in labelled else 1.0 for key in atoms}
    )
    names = (["1"] if has_intercept else []) + [
        ":".join(aliases[a.key] for a in term) for term in terms
    ]
    parser = DefaultFormulaParser(include_intercept=False)
    formula = SimpleFormula([next(iter(parser.get_terms(name).root)) for name in names])
    structure = formula.get_model_matrix(stand_in).model_spec.structure
    by_alias = {aliases[key]: atom for key, atom in atoms.items()}
    return [
        [(by_alias[scoped.factor.expr], scoped.reduced) for scoped in block.factors]
        for term in structure
        for block in term.scoped_terms
        if block.factors
    ]
