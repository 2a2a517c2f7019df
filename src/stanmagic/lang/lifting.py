"""Turns numbers into hidden data, so that programs that differ only in them share a build.

A real literal and a real data variable have the same type, and neither is differentiated, so
swapping them changes no overload and no dropped constant. An integer literal is lifted only where
Stan would turn it into a real at once. Sizes, bounds, indexes, conditions and truncation are left.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.build_text import BuildText, build_text
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.distributions import DISTRIBUTIONS, distribution_name
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import Expression
from stanmagic.lang.scopes import Scopes
from stanmagic.lang.spans import Span
from stanmagic.lang.statement_parser import Tree
from stanmagic.lang.type_inference import ARITHMETIC, REAL, declared_type, infer, infer_nodes

# Each hidden number adds a little to the build, so a table of them is left as it is.
MAX_LIFTED = 200
MAX_LIFTED_LIST = 20

_IN_GRADIENT: tuple[st.BlockName, ...] = ("transformed parameters", "model")
_BLOCKS: tuple[st.BlockName, ...] = ("transformed data", *_IN_GRADIENT, "generated quantities")
_LARGEST_INTEGER = 2**31 - 1


class _Candidate(NamedTuple):
    """An expression whose numbers may be lifted."""

    node: Expression
    as_real: bool  # An integer here would be turned into a real.
    in_distribution: bool = False


class _LiftedNumber(NamedTuple):
    span: Span
    value: float
    in_distribution: bool


def lift(tree: Tree) -> BuildText | None:
    """Return the program with its numbers as hidden data, or None if there are none to lift."""
    if not tree.understood:
        return None
    numbers = [
        number
        for block in tree.scopes.blocks
        if block.name in _BLOCKS
        for statement, around in st.walk_with_context(block.body)
        for candidate in _candidates(tree.scopes, statement)
        for number in _numbers(
            tree.scopes, candidate, block.name in _IN_GRADIENT and bool(st.loops_in(around))
        )
    ]
    chosen = sorted(sorted(numbers, key=lambda number: not number.in_distribution)[:MAX_LIFTED])
    if not chosen:
        return None
    edits, prefix = Edits(tree.tokens), _free_prefix(tree)
    hidden = {}
    for count, (span, value, _) in enumerate(chosen, start=1):
        hidden[f"{prefix}{count}"] = value
        edits.replace_span(span, f"{prefix}{count}")
    _declare(edits, tree, "".join(f"real {name};" for name in hidden))
    return build_text(edits.result(), hidden)


def takes_real(function: str, position: int) -> bool:
    """Return whether a built-in function surely treats an integer at `position` as a real."""
    distribution = DISTRIBUTIONS.get(distribution_name(function) or "")
    if distribution is None:
        traits = built_in(function)
        return position == 0 and (traits.is_real_math or traits.fills_with_reals)
    integers = [at for at, p in enumerate(distribution.parameters) if p.kind == "int"]
    if function.endswith("_rng"):
        return position not in (*integers, distribution.rng_count_at)
    return position - 1 not in integers if position else not distribution.is_discrete


def _free_prefix(tree: Tree) -> str:
    prefix = "stanmagic_number_"
    while any(prefix in token.text for token in tree.tokens):
        prefix += "x"
    return prefix


def _declare(edits: Edits, tree: Tree, declarations: str) -> None:
    block = next(block for block in tree.blocks if block.name != "functions")
    if block.name == "data":
        position = block.inside.start
    else:
        position, declarations = block.span.start, f"data {{{declarations}}}"
    edits.prepend(position, edits.new_tokens(declarations, block.span.start))


def _candidates(scopes: Scopes, statement: st.Statement) -> list[_Candidate]:
    match statement:
        case st.Tilde(value=name):
            functions = [f"{name}_lpdf", f"{name}_lpmf"]
            if statement.truncation:
                functions += [f"{name}_lcdf", f"{name}_lccdf"]
            candidates = _arguments(scopes, functions, statement.expressions, in_distribution=True)
            # Truncation treats an integer outcome differently from a real one.
            return candidates[1:] if statement.truncation else candidates
        case st.AddToTarget(expressions=[value]):
            return [_Candidate(value, as_real=True)]
        case st.Assign(expressions=[left, right]):
            return [_Candidate(right, infer(scopes, left).is_integer is False)]
        case st.Declare(expressions=[value]):
            return [_Candidate(value, declared_type(statement.type).is_integer is False)]
        case st.CallStatement(expressions=[call]) if call.value in scopes.functions:
            return [_Candidate(call, as_real=False)]
    return []


def _numbers(scopes: Scopes, root: _Candidate, in_hot_loop: bool) -> Iterator[_LiftedNumber]:
    """Yield the numbers to lift. `in_hot_loop` is for a loop that every gradient runs."""
    if not any(isinstance(node, ex.Number) for node in root.node.walk()):
        return
    types = infer_nodes(scopes, root.node)
    pending = [root]
    while pending:
        candidate = pending.pop()
        if (value := _liftable_value(candidate)) is not None:
            yield _LiftedNumber(candidate.node.span, value, candidate.in_distribution)
        elif not (in_hot_loop and _is_costly_constant(candidate.node)):
            is_real = types[id(candidate.node)].is_integer is False
            pending.extend(reversed(_inner_candidates(scopes, candidate, is_real)))


def _liftable_value(candidate: _Candidate) -> float | None:
    """Return the value of a literal with any sign before it, if it can be lifted."""
    literal, sign = candidate.node, 1
    while isinstance(literal, ex.Prefix) and literal.value != "!":
        literal, sign = literal.parts[0], -sign if literal.value == "-" else sign
    if not isinstance(literal, ex.Number):
        return None
    size = float(literal.value)
    if isinstance(literal, ex.IntLiteral):
        # An integer has no negative zero, and one that is too large is stanc's to refuse.
        return float(sign * int(size)) if candidate.as_real and size <= _LARGEST_INTEGER else None
    return sign * size if size == 0 or sys.float_info.min <= size < math.inf else None


def _inner_candidates(scopes: Scopes, candidate: _Candidate, is_real: bool) -> list[_Candidate]:
    node, as_real, in_distribution = candidate
    parts = node.parts
    if node.value in ("^", ".^") or (node.value == "pow" and "pow" not in scopes.functions):
        # A fixed exponent is compiled into faster code than one that is data.
        return [_Candidate(base, True, in_distribution) for base in parts[:1]]
    match node:
        case ex.Call(name):
            in_distribution |= distribution_name(name) is not None
            return _arguments(scopes, [name], parts, in_distribution=in_distribution)
        case ex.Binary(operator) if operator in ARITHMETIC:
            return [_Candidate(part, is_real, in_distribution) for part in parts]
        case ex.Conditional():
            return [_Candidate(part, as_real or is_real, in_distribution) for part in parts[1:]]
        case ex.RowLiteral() | ex.ArrayLiteral() if len(parts) <= MAX_LIFTED_LIST:
            return [_Candidate(part, as_real or is_real, in_distribution) for part in parts]
        case ex.Prefix("+" | "-") | ex.Transpose() | ex.Index():
            return [_Candidate(parts[0], False, in_distribution)]
    return []


def _is_costly_constant(node: Expression) -> bool:
    """Return whether it is like `log(2)`, which the compiler computes once if it is not data."""
    return (isinstance(node, ex.Call) or node.value == "^") and not node.names()


def _arguments(
    scopes: Scopes, names: Sequence[str], arguments: Sequence[Expression], *, in_distribution: bool
) -> list[_Candidate]:
    """Return the arguments of a call that may reach any function in `names`."""
    overloads = [function for name in names for function in scopes.overloads(name, len(arguments))]
    distribution = distribution_name(names[0])

    def as_real(position: int) -> bool:
        if not overloads:
            return takes_real(names[0], position)
        # Where the user overloads a built-in function, an integer may be what picks between them.
        if distribution is None or distribution in DISTRIBUTIONS:
            return False
        return all(declared_type(f.arguments[position].type) == REAL for f in overloads)

    return [_Candidate(node, as_real(at), in_distribution) for at, node in enumerate(arguments)]
