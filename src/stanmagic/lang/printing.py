"""Writes expressions and types as Stan text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stanmagic.lang import expressions as ex
from stanmagic.lang.distributions import CONDITIONAL_ENDINGS
from stanmagic.lang.expression_parser import ADDITION, PRECEDENCE, PREFIX
from stanmagic.lang.expressions import Expression
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import StanType
from stanmagic.lang.type_inference import declared_type

_TIGHTEST = max(PRECEDENCE.values()) + 1


class _Printed(NamedTuple):
    text: str
    precedence: int = _TIGHTEST

    def at_least(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def to_stan(root: Expression) -> str:
    """Return the text of an expression, with each name as the user typed it."""
    return root.fold(_print_node).text


def to_operand(root: Expression) -> str:
    """Return `to_stan(root)`, in brackets if it needs them to stand beside any operator."""
    return root.fold(_print_node).at_least(_TIGHTEST)


def subscript(indexes: Iterable[str]) -> str:
    """Return `[i, j]`, or "" if there are no indexes."""
    listed = ", ".join(indexes)
    return f"[{listed}]" if listed else ""


def array_of(sizes: Iterable[str], element: str) -> str:
    """Return `array[N, K] real`, or just the element's type if there are no sizes."""
    brackets = subscript(sizes)
    return f"array{brackets} {element}" if brackets else element


def local_type(declared: StanType, base: str | None = None) -> str:
    """Return a type without its constraints, as a local variable needs it, or with another base."""
    element = base or declared_type(declared).base
    if declared.members:
        element += _tuple([local_type(member) for member in declared.members])
    return _with_sizes(declared, element)


def constrained_type(declared: StanType) -> str:
    """Return one of the `PLAIN_TYPES` with its sizes, bounds, offset and multiplier."""
    limits = {
        "lower": declared.lower,
        "upper": declared.upper,
        "offset": declared.offset,
        "multiplier": declared.multiplier,
    }
    listed = ", ".join(
        f"{word}={node.fold(_print_node).at_least(ADDITION)}"
        for word, node in limits.items()
        if node
    )
    return _with_sizes(declared, f"{declared.base}<{listed}>" if listed else declared.base)


def _with_sizes(declared: StanType, element: str) -> str:
    sized = element + subscript(map(to_stan, declared.sizes))
    return array_of(map(to_stan, declared.array_sizes), sized)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _print_node(node: Expression, parts: list[_Printed]) -> _Printed:
    texts = [part.text for part in parts]
    match node:
        case ex.Name():
            return _Printed(as_typed(node.value))
        case ex.Binary():
            level, is_power = PRECEDENCE[node.value], node.value in ("^", ".^")
            left, right = (level + 1, level) if is_power else (level, level + 1)
            text = f"{parts[0].at_least(left)} {node.value} {parts[1].at_least(right)}"
            return _Printed(text, level)
        case ex.Index():
            return _Printed(f"{parts[0].at_least(_TIGHTEST)}[{', '.join(texts[1:])}]")
        case ex.Call() if node.value.endswith(CONDITIONAL_ENDINGS) and len(texts) > 1:
            return _Printed(f"{node.value}({texts[0]} | {', '.join(texts[1:])})")
        case ex.Call():
            return _Printed(f"{node.value}({', '.join(texts)})")
        case ex.Conditional():
            return _Printed("{} ? {} : {}".format(*(part.at_least(1) for part in parts)), 0)
        case ex.Prefix():
            return _Printed(node.value + parts[0].at_least(PREFIX + 1), PREFIX)
        case ex.Transpose():
            return _Printed(f"{parts[0].at_least(_TIGHTEST)}'")
        case ex.TupleMember():
            return _Printed(f"{parts[0].at_least(_TIGHTEST)}.{node.value}")
        case ex.Range():
            return _Printed(":".join(part.at_least(1) for part in parts))
        case ex.ArrayLiteral():
            return _Printed(f"{{{', '.join(texts)}}}")
        case ex.RowLiteral():
            return _Printed(f"[{', '.join(texts)}]")
        case ex.TupleLiteral():
            return _Printed(_tuple(texts))
    return _Printed(node.value)
