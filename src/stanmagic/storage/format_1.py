"""Rebuilds the encoder of a formula fit that was saved in format 1.

That format kept the formula's text, its columns and the matrices, but not how one gave the other.
So each reading is worked out afresh, and is kept only if it gives the saved values again.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, permutations
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.encoder import Encoder, FittedColumn, Recipe
from stanmagic.data.labels import Array, to_label
from stanmagic.data.readings import Columns, Curves, Factor, Labels, Terms, Unrepeatable
from stanmagic.data.sources.apply_reading import column_names, factor_values, products, read
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula.design import sum_of
from stanmagic.formula.factors import as_curves, factor_of, values_of, with_every_label
from stanmagic.formula.left_side import read_left_side
from stanmagic.formula.lexer import Atom, tokenise, with_atoms
from stanmagic.formula.parsing import read_offset, stan_name
from stanmagic.lang import Program
from stanmagic.storage.old_formulas import OldFormula, with_todays_formula

_LOST = Unrepeatable("the release that saved this fit read its formula otherwise, so fit it again")


def encoder_of(
    record: Mapping[str, Any],
    recipes: Sequence[Recipe],
    values: Mapping[str, Any],
    program: Program,
) -> Encoder:
    columns = tuple(
        FittedColumn(name, tuple(column["codes"]), tuple(column["categories"]))
        if isinstance(column, dict)
        else FittedColumn(name, tuple(column))
        for name, column in record["columns"].items()
    )
    rebuilder = _Rebuilder(record["text"], columns, values)
    outcome = record["text"].partition("~")[0].strip()
    formula = OldFormula(record["text"], outcome, tuple(record["priors"].items()))
    encoder = Encoder(tuple(map(rebuilder.recipe, recipes)), None, columns)
    return with_todays_formula(encoder, formula, values, program)


class _Rebuilder:
    def __init__(self, text: str, columns: Sequence[FittedColumn], values: Mapping[str, Any]):
        self._left, _, self._right = text.partition("~")
        self._values = values
        series = {column.name: column.series() for column in columns}
        self._table = Table.of(pd.DataFrame(series), "the fitted rows")

    def recipe(self, recipe: Recipe) -> Recipe:
        if recipe.sizes[:1] != ("N",):
            return recipe
        saved = self._values[recipe.name]
        with suppress(Exception):  # Whatever is lost, the fit still opens.
            if recipe.groups:
                return self._grouping(recipe, saved)
            rebuilt = self._recomputed(recipe, saved)
            tolerance = 1e-7 * np.abs(saved).max(axis=0, initial=0)
            if (
                rebuilt.data.shape == saved.shape
                and (np.abs(rebuilt.data - saved) <= tolerance).all()
            ):
                return replace(recipe, reading=rebuilt.reading or _LOST)
        return replace(recipe, reading=_LOST)

    def _atoms(self) -> list[Atom]:
        atoms = [part for part in with_atoms(tokenise(self._right)) if isinstance(part, Atom)]
        return [Atom(atom.name, _AsItWasFitted().visit(atom.tree)) for atom in atoms]

    def _recomputed(self, recipe: Recipe, saved: Array) -> Supplied:
        """Return the variable as today's code would compute it from the saved columns."""
        if recipe.name in ("y", "trials"):
            outcome = read_left_side(tokenise(self._left))
            atom = outcome.trials if recipe.name == "trials" else outcome.value
            return values_of(atom or outcome.value, self._table)
        if recipe.name == "row_offset":
            offsets = {
                candidate.key: candidate
                for candidate in self._atoms()
                if candidate.function == "offset"
            }
            return values_of(sum_of([*map(read_offset, offsets.values())]), self._table)
        return read(self._terms([str(name) for name in recipe.stacked], saved), self._table)

    def _grouping(self, recipe: Recipe, codes: Array) -> Recipe:
        group = recipe.name.removesuffix("_id")
        near = [
            name for name in self._table.names if stan_name([name]).removeprefix("group") in group
        ]
        for by in (by for count in range(1, 5) for by in permutations(sorted(near), count)):
            if stan_name(by) != group:
                continue
            rows = list(zip(*(map(to_label, self._table.column(name)) for name in by), strict=True))
            paths = dict(zip(codes.tolist(), rows, strict=True))
            is_one_to_one = len(set(rows)) == len(paths) == len(set(zip(codes, rows, strict=True)))
            if is_one_to_one:
                return replace(
                    recipe, reading=Columns(by), groups=tuple(map(paths.__getitem__, sorted(paths)))
                )
        raise LookupError

    def _terms(self, names: list[str], saved: Array) -> Terms:
        atoms = {_squeezed(atom.name): atom for atom in self._atoms()}
        pieces = [[] if name == "Intercept" else _pieces(name, atoms) for name in names]
        blocks, start = [], 0
        for block_atoms, same in groupby(pieces, lambda piece: [atom for atom, _ in piece]):
            suffixes = [[suffix for _, suffix in piece] for piece in same]
            columns = saved[:, start : start + len(suffixes)]
            blocks.append(self._block(block_atoms, suffixes, columns))
            start += len(suffixes)
        return Terms(tuple(blocks))

    def _block(
        self, atoms: list[Atom], suffixes: list[list[str]], saved: Array
    ) -> tuple[Factor, ...]:
        factors = []
        for atom, labels in zip(atoms, zip(*suffixes, strict=True), strict=True):
            factor = self._factor(atom)
            if isinstance(factor, Labels) and len(set(labels)) == len(factor.labels):
                factor = with_every_label(factor)
            factors.append(factor)
        widths = [len(set(labels)) for labels in zip(*suffixes, strict=True)]
        for at, atom in enumerate(atoms):
            if atom.function in ("bs", "tp"):  # Their columns were other mixtures of these curves.
                others = [factor_values(f, self._table) for f in factors if f is not factors[at]]
                columns = np.moveaxis(saved.reshape(len(saved), *widths), at + 1, -1)
                factors[at] = self._mixed(factors[at], others, columns)
        if len(column_names(tuple(factors))) != saved.shape[1]:
            raise LookupError
        return tuple(factors)

    def _factor(self, atom: Atom) -> Factor:
        if atom.function != "tp" or not isinstance(atom.tree, ast.Call):
            factor = factor_of(atom, self._table)
            return replace(factor, column_labels=()) if isinstance(factor, Curves) else factor
        from scipy.interpolate import make_interp_spline

        # In one dimension, a thin-plate spline is a natural cubic one with knots among the data.
        supplied = values_of(Atom(atom.name, atom.tree.args[0]), self._table)
        sites = np.unique(supplied.data).astype(float)
        flat = make_interp_spline(sites, np.ones((len(sites), 1)), bc_type="natural")
        return as_curves(atom.name, supplied, (flat, "linear", ()))

    def _mixed(self, curves: Factor, others: list[Array], saved: Array) -> Curves:
        """Return the splines on these knots that give `saved`: (row, other factors..., curve)."""
        from scipy.interpolate import BSpline, make_interp_spline

        assert isinstance(curves, Curves)
        supplied = read(curves.source, self._table)
        x, rest = supplied.data.astype(float), products(others, len(saved))
        saved = saved.reshape(len(x), rest.shape[1], -1)
        if curves.tails == "linear":
            sites, first = np.unique(x, return_index=True)
            best = np.abs(rest).argmax(axis=1)[first]
            with np.errstate(all="ignore"):
                values = saved[first, best] / rest[first, best][:, None]
            spline = make_interp_spline(sites, values, bc_type="natural")
        else:
            count = len(curves.coefficients)
            basis = BSpline(curves.knots, np.eye(count), curves.degree)(x)
            design = (rest[:, :, None] * basis[:, None, :]).reshape(-1, count)
            mixture, _, rank, _ = np.linalg.lstsq(design, saved.reshape(len(design), -1))
            if rank < count:
                raise LookupError
            spline = BSpline(curves.knots, mixture, curves.degree)
        return as_curves(curves.name, supplied, (spline, curves.tails, ()))


class _AsItWasFitted(ast.NodeTransformer):
    """Rewrites an expression as format 1 read it: -x**2 as (-x)**2, and added tests as "or"."""

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        match self.generic_visit(node):
            case ast.UnaryOp(ast.USub(), ast.BinOp(base, ast.Pow(), power) as inner) if (
                inner.end_col_offset == node.end_col_offset  # Not -(x**2).
            ):
                return ast.BinOp(ast.UnaryOp(ast.USub(), base), ast.Pow(), power)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        match self.generic_visit(node):
            case ast.BinOp(ast.Compare() | ast.BinOp(op=ast.BitOr()), ast.Add(), ast.Compare()):
                node.op = ast.BitOr()
        return node


def _squeezed(name: str) -> str:
    """Return a name without spaces and brackets, which format 1 wrote in its own way."""
    return re.sub(r"[\s()]", "", re.sub(r"[0-9]*\.[0-9]*", lambda n: n[0].strip("0"), name))


def _pieces(name: str, atoms: Mapping[str, Atom]) -> list[tuple[Atom, str]]:
    """Split `x:kind[b]` into atoms, each with its label. A label or a name may hold any sign."""
    for end in [*(at for at, sign in enumerate(name) if sign == ":"), len(name)]:
        piece = name[:end]
        starts = [at for at, sign in enumerate(piece) if sign == "[" and piece.endswith("]")]
        for start in [end, *starts]:
            if (atom := atoms.get(_squeezed(piece[:start]))) is not None:
                with suppress(LookupError):
                    rest = _pieces(name[end + 1 :], atoms) if end < len(name) else []
                    return [(atom, piece[start:]), *rest]
    raise LookupError
