"""Expressions as Stan text, and new expressions made from old ones."""

from collections.abc import Callable
from dataclasses import replace

from stanmagic.analysis.symbols import as_typed
from stanmagic.lang import Expression, library
from stanmagic.lang.expressions import PRECEDENCE, PREFIX

Swap = Callable[[Expression], Expression | None]
_ATOM = max(PRECEDENCE.values()) + 1
_BRACKETS = {"array": ("{", "}"), "row": ("[", "]"), "tuple": ("(", ")")}


def written(root: Expression) -> str:
    return _with_level(root)[0]


def atom(root: Expression) -> str:
    """In brackets if it needs them to stand beside any operator."""
    return _bracketed(_with_level(root), _ATOM)


def named(text: str) -> Expression:
    """Text that is to be written as it is."""
    return Expression("name", text)


def call(function: str, *arguments: Expression) -> Expression:
    return Expression("call", function, arguments)


def binary(left: Expression, operator: str, right: Expression) -> Expression:
    return Expression("binary", operator, (left, right))


def number(text: str) -> Expression:
    return Expression("int" if text.isdigit() else "real", text)


def swapped(root: Expression, swap: Swap) -> Expression:
    """With each node replaced by what `swap` gives for it, if anything. The outermost wins."""
    made: dict[int, Expression] = {}
    for node in reversed(list(root.walk())):  # A long sum is too deep to recurse into.
        made[id(node)] = swap(node) or replace(node, parts=tuple(made[id(p)] for p in node.parts))
    return made[id(root)]


def _with_level(root: Expression) -> tuple[str, int]:
    known: dict[int, tuple[str, int]] = {}
    for node in reversed(list(root.walk())):
        known[id(node)] = _node(node, [known[id(part)] for part in node.parts])
    return known[id(root)]


def _bracketed(part: tuple[str, int], least: int) -> str:
    return part[0] if part[1] >= least else f"({part[0]})"


def _node(node: Expression, parts: list[tuple[str, int]]) -> tuple[str, int]:
    texts = [text for text, _ in parts]
    match node.kind:
        case "binary":
            level, is_power = PRECEDENCE[node.value], node.value in ("^", ".^")
            left = _bracketed(parts[0], level + is_power)
            return f"{left} {node.value} {_bracketed(parts[1], level + (not is_power))}", level
        case "conditional":
            return "{} ? {} : {}".format(*(_bracketed(part, 1) for part in parts)), 0
        case "prefix":
            return node.value + _bracketed(parts[0], PREFIX + 1), PREFIX
        case "postfix":
            return _bracketed(parts[0], _ATOM) + node.value, _ATOM
        case "member":
            return f"{_bracketed(parts[0], _ATOM)}.{node.value}", _ATOM
        case "index":
            return f"{_bracketed(parts[0], _ATOM)}[{', '.join(texts[1:])}]", _ATOM
        case "range":
            return ":".join(_bracketed(part, 1) for part in parts), _ATOM
        case "call":
            return _call(node.value, texts), _ATOM
        case "array" | "row" | "tuple":
            opening, closing = _BRACKETS[node.kind]
            lone = "," * (node.kind == "tuple" and len(texts) == 1)
            return f"{opening}{', '.join(texts)}{lone}{closing}", _ATOM
    return (as_typed(node.value) if node.kind == "name" else node.value), _ATOM


def _call(function: str, arguments: list[str]) -> str:
    if function.endswith(library.CONDITIONAL_SUFFIXES) and len(arguments) > 1:
        return f"{function}({arguments[0]} | {', '.join(arguments[1:])})"
    return f"{function}({', '.join(arguments)})"
