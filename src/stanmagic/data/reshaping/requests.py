"""Finds `weight[rat,week]` and `sizes(rat)` among the user's expressions."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from stanmagic.data.draft import BindingDraft
from stanmagic.data.sources.python_expressions import STRING_OR_BACKTICKS
from stanmagic.data.wording import in_expression
from stanmagic.errors import DataError, did_you_mean


@dataclass(frozen=True)
class Reshaping:
    """The expressions without those forms, and the columns that they named, by variable."""

    expressions: dict[str, str] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    counted: dict[str, str] = field(default_factory=dict)


def read_reshaping(
    draft: BindingDraft, expressions: Mapping[str, str], columns: Collection[str]
) -> Reshaping:
    found = Reshaping()
    for name, text in expressions.items():
        reader = _KeyReader(columns)
        with draft.working_on(name):
            is_marked = isinstance(text, str) and ("[" in text or "sizes" in text)
            rest = reader.read(text) if is_marked and text not in columns else text
            if reader.counted:
                found.counted[name] = reader.counted
            else:
                found.expressions[name] = rest
            if len(set(reader.keys)) > 1:
                raise DataError(f"in {text}, each column needs the same keys, in the same order.")
            if reader.keys:
                found.keys[name] = reader.keys[0]
    return found


class _KeyReader(ast.NodeTransformer):
    def __init__(self, columns: Collection[str]) -> None:
        self._columns, self._quoted = columns, dict[str, str]()
        self.keys: list[tuple[str, ...]] = []
        self.counted = ""

    def read(self, text: str) -> str:
        """Return the expression without its keys."""
        plain = STRING_OR_BACKTICKS.sub(lambda m: m[1] or self._stand_in(m[2]), text.strip())
        try:
            tree = ast.parse(plain, mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            return text  # Evaluating it says what is wrong.
        match tree:
            case ast.Call(ast.Name("sizes"), arguments):
                if len(arguments) != 1 or not isinstance(arguments[0], ast.Name):
                    raise DataError("sizes takes the name of one column, as in sizes(rat).")
                self.counted = self._column(arguments[0])
        rest = ast.unparse(self.visit(tree))
        for stand_in, column in self._quoted.items():
            rest = rest.replace(stand_in, in_expression(column))
        return rest if self.keys else text

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else []
        keys = [part for part in parts if isinstance(part, ast.Name)]
        is_pandas = isinstance(node.value, ast.Attribute) and node.value.attr in ("loc", "iloc")
        names_one = any(self._quoted.get(key.id, key.id) in self._columns for key in keys)
        if len(keys) < len(parts) or not names_one or is_pandas:
            return self.generic_visit(node)
        self.keys.append(tuple(map(self._column, keys)))
        return self.generic_visit(node.value)

    def _stand_in(self, column: str) -> str:
        name = f"_quoted_{len(self._quoted)}_"
        self._quoted[name] = column
        return name

    def _column(self, node: ast.Name) -> str:
        name = self._quoted.get(node.id, node.id)
        if name not in self._columns:
            raise DataError(f'there is no column "{name}".{did_you_mean(name, self._columns)}')
        return name
