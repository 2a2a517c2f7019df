"""Chooses new names for what an old program declares under a name that no longer works."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stanmagic.lang import signatures
from stanmagic.lang.distributions import DISTRIBUTIONS, UNNORMALISED_ENDINGS, distribution_name
from stanmagic.lang.expressions import Call
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statement_parser import Tree
from stanmagic.lang.statements import FunctionDefinition, Statement, Tilde, nodes_in, walk

Functions = Mapping[str, Sequence[FunctionDefinition]]

# Words that were once free for a user to take.
NEWLY_RESERVED = frozenset(
    {
        *("array", "lower", "upper", "offset", "multiplier", "tuple", "profile"),
        *("complex", "complex_vector", "complex_row_vector", "complex_matrix"),
        *("jacobian", "fatal_error", "sum_to_zero_vector", "sum_to_zero_matrix"),
        *("row_stochastic_matrix", "column_stochastic_matrix"),
    }
)
# Stan reads a meaning into these endings, so a new name has to keep them.
_ENDING = re.compile(r"(.+?)(_(?:lpdf|lpmf|cdf|lcdf|lccdf|rng|jacobian))?")


class Rename(NamedTuple):
    name: str
    reason: str


def reserved_renames(tree: Tree) -> dict[str, Rename]:
    """Return a free name for each newly reserved word, should the program use it as a name."""
    taken = {token.text for token in tree.tokens}
    renames = {}
    for word in NEWLY_RESERVED & taken:
        name = _free_name(word, taken)
        renames[word] = Rename(
            name, f"Stan now keeps the word {word} for itself, so this is {name}."
        )
    return renames


def function_renames(tree: Tree) -> dict[str, Rename]:
    """Return new names for the user's functions whose name or ending has changed its meaning."""
    functions = tree.scopes.functions
    renames = dict(_newly_built_in(tree, functions))
    if any(name.endswith(("_log", "_jacobian")) for name in functions):
        renames |= dict(_old_densities(tree, functions)) | dict(_plain_jacobians(tree, functions))
    return renames


def is_distribution(name: str, functions: Functions) -> bool:
    return name in DISTRIBUTIONS or any(name + end in functions for end in ("_lpdf", "_lpmf"))


def _free_name(word: str, taken: set[str]) -> str:
    # Stan refuses a name that ends in two underscores.
    candidates = (f"{word}_{count or ''}" for count in range(len(taken) + 1))
    return next(name for name in candidates if name not in taken)


def _newly_built_in(tree: Tree, functions: Functions) -> Iterator[tuple[str, Rename]]:
    """Yield renames for functions that Stan now has too. A distribution's are renamed together."""
    repeats = {name for name in functions if _repeats_a_built_in(name, functions[name])}
    if not repeats:
        return
    distributions = set(map(distribution_name, repeats)) - {None}
    taken = {_split(token.text)[0] for token in tree.tokens if token.kind == "name"}
    for name in functions:
        if name in repeats or distribution_name(name) in distributions:
            stem, ending = _split(name)
            new = _free_name(stem, taken)
            reason = f"Stan now has a {stem} of its own, so yours is {new}."
            yield name, Rename(new + ending, reason)
            if ending in ("_lpdf", "_lpmf"):
                unnormalised = ending.replace("_l", "_lu")
                yield stem + unnormalised, Rename(new + unnormalised, reason)


def _split(name: str) -> tuple[str, str]:
    match = _ENDING.fullmatch(name)
    return (match[1], match[2] or "") if match else (name, "")


def _repeats_a_built_in(name: str, definitions: Sequence[FunctionDefinition]) -> bool:
    # Recursion once needed a forward declaration. Without one, a call of its own name is a call of
    # Stan's function for other types, and which of the other calls are is beyond us.
    if name in _called(definitions) and all(function.body for function in definitions):
        return False
    return any(
        signatures.is_built_in(name, [argument.type for argument in function.arguments])
        for function in definitions
    )


def _old_densities(tree: Tree, functions: Functions) -> Iterator[tuple[str, Rename]]:
    """Yield renames for functions ending in _log that are used as densities. Others stay."""
    tildes = [statement for statement in walk(tree.blocks) if isinstance(statement, Tilde)]
    sampled = {tilde.value for tilde in tildes if not is_distribution(tilde.value, functions)}
    truncated = {tilde.value for tilde in tildes if tilde.truncation} - DISTRIBUTIONS.keys()
    for name, definitions in functions.items():
        stem, first = name.removesuffix("_log"), next(iter(definitions[0].arguments), None)
        if stem == name or first is None:
            continue
        distribution, _, kind = stem.rpartition("_")
        if kind in ("cdf", "ccdf") and distribution in truncated:
            new = f"{distribution}_l{kind}"
        elif sampled & {stem, name} or _calls(definitions, UNNORMALISED_ENDINGS):
            new = stem + ("_lpmf" if first.type.base == "int" else "_lpdf")
        else:
            continue
        if new not in functions:
            ending = new.rpartition("_")[2]
            yield name, Rename(new, f"A distribution's function now has to end in _{ending}.")


def _plain_jacobians(tree: Tree, functions: Functions) -> Iterator[tuple[str, Rename]]:
    """Yield renames for functions that only happen to end in _jacobian, where that is refused."""
    may_not_adjust = [
        statement
        for block in tree.blocks
        if block.name != "transformed parameters"
        for statement in block.body
        if not (isinstance(statement, FunctionDefinition) and statement.value.endswith("_jacobian"))
    ]
    called = _called(may_not_adjust) & functions.keys()
    misplaced = {name for name in called if name.endswith("_jacobian")}
    taken = {token.text for token in tree.tokens}
    for name in misplaced:
        adjusts = any(
            statement.value == "+=" and as_typed(statement.expressions[0].value) == "jacobian"
            for statement in walk(functions[name])
        )
        if not adjusts and not _calls(functions[name], ("_jacobian",)):
            reason = "The ending _jacobian is now kept for functions that adjust the Jacobian."
            yield name, Rename(_free_name(name, taken), reason)


def _calls(definitions: Sequence[Statement], endings: tuple[str, ...]) -> bool:
    return any(name.endswith(endings) for name in _called(definitions))


def _called(statements: Sequence[Statement]) -> set[str]:
    return {node.value for node in nodes_in(statements) if isinstance(node, Call)}
