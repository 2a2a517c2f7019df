"""Brings what an earlier release saved to today's form."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import xarray as xr

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.series import series_of
from stanmagic.data.encoder import Encoder, Recipe
from stanmagic.data.readings import Columns, Computed, Input, Reading, Unrepeatable
from stanmagic.data.sources.python_expressions import STRING_OR_BACKTICKS
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.derivable import GROUPS, ONE_STEP
from stanmagic.derived.verification import DensityCheck
from stanmagic.draws.variable_role import role_of
from stanmagic.lang import Program
from stanmagic.transforms.replay_outputs import Quantity


def encoder_from_format_1(
    packed: Mapping[str, Any], values: Mapping[str, Any], program: Program
) -> Encoder:
    """Return the encoder for the recipes, and any formula, in a file of format 1."""
    shapes = {variable.name: variable.type.shape for variable in program.declared("data")}
    recipes = []
    for old in packed["recipes"]:
        sizes = tuple(plain_name(size) or "" for size in shapes[old["name"]])
        groups = None if old["groups"] is None else tuple(map(tuple, old["groups"]))
        labels = packed["labels"].get(sizes[1], ()) if len(sizes) == 2 else ()
        stacked = tuple(label for label in labels if isinstance(label, str))
        recipes.append(Recipe(old["name"], _reading(old), sizes, groups, old["per"], stacked))
    if packed["formula"] is None:
        return Encoder(tuple(recipes))
    from stanmagic.storage.format_1 import encoder_of  # formulaic is slow to import.

    return encoder_of(packed["formula"], recipes, values, program)


def with_one_step_names(tree: xr.DataTree, program: Program) -> xr.DataTree:
    """Rename a series' replicates that were drawn one step ahead, and saved as plain y_rep."""
    group = GROUPS[Quantity.REPLICATE]
    replicates = tree[group].to_dataset() if group in tree.children else xr.Dataset()
    unmarked = {
        str(name): role_of(array).imitates
        for name, array in replicates.items()
        if role_of(array).is_derived and not role_of(array).is_from_own_past
        if not str(name).endswith(ONE_STEP)
    }
    series = series_of(factors_of(graph_of(program))) if unmarked else ()
    imitated = {name for outcome in series for name in (outcome.name, outcome.source)}
    if renamed := {
        n: f"{source}_rep{ONE_STEP}" for n, source in unmarked.items() if source in imitated
    }:
        tree[group] = replicates.rename(renamed)
    return tree


def without_stale_check(check: DensityCheck | None, program: Program) -> DensityCheck | None:
    """Return None for a density check made by a release that read the program otherwise."""
    if check is None:
        return None
    factors = factors_of(graph_of(program))
    is_same = set(check.outcomes) == {outcome.name for outcome in factors.outcomes}
    return check if is_same and factors.is_understood else None


def _reading(old: Mapping[str, Any]) -> Reading:
    """Return the reading that one of format 1's recipes describes."""
    columns, typed = tuple(old["columns"]), old["expression"]
    if not columns:
        unknown = Unrepeatable("it did not come from a dataframe's column")
        return unknown if old["groups"] is None else Columns((old["name"],))
    if typed is None:
        return Columns(columns)
    if old["for_new_rows"] is None:
        return Unrepeatable(f"{typed} may depend on the other rows", columns)
    used: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        return match[1] or used.setdefault(match[2], f"_{len(used)}")

    try:
        tree = ast.parse(STRING_OR_BACKTICKS.sub(stand_in, old["for_new_rows"]), mode="eval")
    except SyntaxError:
        return Unrepeatable(f"{typed} cannot be read", columns)
    text = ast.unparse(_AddAsNumbers().visit(tree))
    return Computed(text, tuple(map(Input, used)), typed, is_numpys=True)


class _AddAsNumbers(ast.NodeTransformer):
    """A rewrite that makes + and - count true as 1, as format 1 did and NumPy does not."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.BinOp(node.left, ast.Mult(), ast.Constant(1))
        return node
