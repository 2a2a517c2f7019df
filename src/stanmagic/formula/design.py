"""Turns a formula's terms and a dataframe into the values that Stan gets for each row."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.data.labels import Path, nest, recode
from stanmagic.data.readings import Columns, Curves, Factor, Labels, Numbers, Terms
from stanmagic.data.sources.apply_reading import column_names, finite_numbers, read
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.rowwise import columns_in
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.wording import listing, shown
from stanmagic.errors import DataError
from stanmagic.formula.algebra import codings
from stanmagic.formula.factors import (
    as_curves,
    call_with,
    factor_of,
    first_argument,
    labels_in_order,
    with_every_label,
)
from stanmagic.formula.lacking import not_here
from stanmagic.formula.lexer import Atom
from stanmagic.formula.parsing import RightSide, TermList, Varying

MOST_IN_A_TERM, MOST_COEFFICIENTS = 2000, 5000
MOST_SMOOTHS_BY_LABEL = 50
Block = tuple[Factor, ...]  # Its columns are the products of its factors' columns.


@dataclass(frozen=True)
class SmoothBlocks:
    """The columns of one call of `s()`."""

    straight: tuple[Block, ...]
    curved: Block


class DesignReader:
    """The reader of one table's design matrices. What it learns of a factor is used again."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.factors: dict[str, Factor] = {}  # By the key of each atom.
        self._smooths: dict[str, SmoothBlocks] = {}

    def factor(self, atom: Atom) -> Factor:
        if atom.key not in self.factors:
            self.factors[atom.key] = factor_of(atom, self.table)
        return self.factors[atom.key]

    def common_matrix(self, right: RightSide) -> Supplied:
        """Return X: the common terms, and the straight part of each smooth."""
        side, has_ones = right.common, right.has_intercept_as_slope
        blocks = self._blocks(replace(side, has_intercept=True) if has_ones else side, has_ones)
        straight = [block for call in right.smooths for block in self.smooth(call).straight]
        shared = [own[0].source for own in blocks + straight if len(own) == 1 and _is_line(*own)]
        for block in straight:
            match block:
                case (Labels() as by, line) if line.source in shared:
                    # With a slope for all rows, each label's is a difference from the first's.
                    block = (replace(by, omitted=by.labels[0], has_mean=False), line)
            blocks += [] if block in blocks else [block]
        return self._matrix(blocks)

    def varying_matrix(self, varying: Varying) -> tuple[Supplied, list[range]]:
        """Return a grouping's columns, with each bracket coded alone, and each one's places."""
        blocks, places, count = list[Block](), list[range](), 0
        coded = [(bracket, self._blocks(bracket.side, True)) for bracket in varying.brackets]
        correlated = [own for b, own in coded if b.is_correlated and len(_names(own)) > 1]
        for _, own in coded:
            repeated = [block for block in own if block in blocks]
            if any(block in others for block in repeated for others in correlated):
                group, name = ":".join(varying.by), _names(repeated)[0]
                raise DataError(
                    f"{name} varies by {group} in two brackets, and the data cannot tell the two "
                    f"apart. Keep it in one bracket. (0 + x | {group}) has no intercept."
                )
            new = [block for block in own if block not in repeated]
            blocks += new
            places.append(range(count, count := count + len(_names(new))))
        return self._matrix(blocks), places

    def groups(self, by: tuple[str, ...]) -> Supplied:
        """Return each row's group, numbered from 1."""
        table = self.table
        codes, paths = np.zeros(len(table), int), list[Path]([()])
        for name in by:
            column = from_column(table, name)
            if column.data.ndim > 1:
                raise DataError(f"{column.origin} holds lists. A group has one label in each row.")
            labels = labels_in_order(column)
            codes, paths, _ = nest(codes, paths, recode(*column.distinct, labels), labels)
        if len(paths) < 2:
            raise DataError(
                f"{':'.join(by)} has one group only, so nothing can vary by it. Leave it out."
            )
        origin = f"column{'s' if len(by) > 1 else ''} {listing([*map(shown, by)])}"
        numbered = Supplied(codes + 1, origin, table.index, table, paths=tuple(paths), columns=by)
        return replace(numbered, reading=Columns(by))

    def smooth(self, atom: Atom) -> SmoothBlocks:
        if atom.key not in self._smooths:
            self._smooths[atom.key] = self._new_smooth(atom)
        return self._smooths[atom.key]

    def _new_smooth(self, atom: Atom) -> SmoothBlocks:
        from stanmagic.formula.splines import smooth  # SciPy's splines are slow to import.

        call, supplied = first_argument(atom.tree, atom.name, self.table)
        if len(call.args) > 1:
            advice = "For one smooth of each, write s(x) + s(z). Name any option, as in s(x, k=5)."
            raise not_here(atom.name, "a smooth of several columns", advice)
        if any(k.arg == "bs" and getattr(k.value, "value", "") == "re" for k in call.keywords):
            raise not_here(atom.name, "a smooth of groups", "Write (1 | group).")
        options = ast.Call(call.func, call.args, [k for k in call.keywords if k.arg != "by"])
        bases = call_with(smooth, options, atom.name, finite_numbers(supplied, atom.name))
        straight, curved = (as_curves(atom.name, supplied, basis) for basis in bases)
        by = [keyword.value for keyword in call.keywords if keyword.arg == "by"]
        if not by:
            return SmoothBlocks(((straight,),), (curved,))
        if not (columns := sorted(columns_in(by[0]))):
            raise DataError(f"In {atom.name}, by takes a column, without quotes: s(x, by=f).")
        name = ":".join(columns)
        factor = self.factor(Atom(name, by[0]))
        if not isinstance(whole := self._with_level(factor), Labels):
            # As in mgcv, a smooth times a number includes that number's own slope.
            return SmoothBlocks(((factor,), (factor, straight)), (factor, curved))
        if len(whole.labels) > MOST_SMOOTHS_BY_LABEL:
            raise DataError(
                f"{atom.name} would be {len(whole.labels):,} smooths, and the limit is "
                f"{MOST_SMOOTHS_BY_LABEL}. For many groups, write s(x) + (x | {name})."
            )
        return SmoothBlocks(((whole, straight),), (whole, curved))

    def _blocks(self, side: TermList, with_ones: bool) -> list[Block]:
        for term in side.terms:
            if math.prod(_width(self.factor(atom)) for atom in term) > MOST_IN_A_TERM:
                raise DataError(
                    f"{':'.join(atom.name for atom in term)} would need over {MOST_IN_A_TERM:,} "
                    "coefficients. For a column with many labels, use a varying intercept: "
                    "(1 | column)."
                )
        used = {atom.key for term in side.terms for atom in term}
        whole = {key: factor for key in used if (factor := self._with_level(self.factors[key]))}
        blocks: list[Block] = [()] if with_ones and side.has_intercept else []
        for block in codings(side.terms, side.has_intercept, set(whole)):
            usual = [(self.factors[atom.key], atom.key, omits) for atom, omits in block]
            blocks.append(
                tuple(plain if omits else whole.get(key, plain) for plain, key, omits in usual)
            )
        return blocks

    def _matrix(self, blocks: Sequence[Block]) -> Supplied:
        names = _names(blocks)
        if len(names) > MOST_COEFFICIENTS:
            raise DataError(
                f"The formula needs over {MOST_COEFFICIENTS:,} coefficients. Use fewer."
            )
        if len(set(names)) < len(names):
            twice = min(name for name in names if names.count(name) > 1)
            raise DataError(
                f"Two coefficients would both be called {twice}. Leave one out, or rename a column "
                "or label."
            )
        return read(Terms(tuple(blocks)), self.table)

    def _with_level(self, factor: Factor) -> Factor | None:
        """Return the factor as coded where no other term is its intercept, if that differs."""
        if isinstance(factor, Labels):
            return with_every_label(factor)
        if isinstance(factor, Numbers):  # True and false are two labels, as in R.
            is_truth = read(factor.source, self.table).data.dtype.kind == "b"
            return Labels(factor.name, factor.source, ("False", "True")) if is_truth else None
        if not isinstance(factor, Curves) or factor.tails == "polynomial":
            return None
        widened = np.c_[np.ones(len(factor.coefficients)), factor.coefficients]
        is_centred = np.linalg.matrix_rank(widened) > _width(factor)
        coefficients = tuple(map(tuple, widened.tolist()))
        return replace(factor, coefficients=coefficients) if is_centred else None


def sum_of(offsets: Sequence[Atom]) -> Atom:
    """Return the sum of the offsets, as one expression."""
    tree = offsets[0].tree
    for offset in offsets[1:]:
        tree = ast.BinOp(tree, ast.Add(), offset.tree)
    return Atom(" + ".join(offset.name for offset in offsets), tree)


def _is_line(factor: Factor) -> bool:
    return isinstance(factor, Numbers | Curves) and _width(factor) == 1


def _names(blocks: Sequence[Block]) -> list[str]:
    return [name for block in blocks for name in column_names(block)]


def _width(factor: Factor) -> int:
    if isinstance(factor, Curves):
        return len(factor.coefficients[0])
    return len(factor.labels) if isinstance(factor, Labels) else 1
