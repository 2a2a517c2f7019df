"""Upgrades what Stan has removed from expressions."""

from collections.abc import Mapping

from stanmagic.lang.distributions import (
    CONDITIONAL_ENDINGS,
    DISTRIBUTIONS,
    UNNORMALISED_ENDINGS,
    density_name,
)
from stanmagic.lang.expressions import Call, Conditional, Expression, Name, Operation
from stanmagic.lang.scopes import Scopes, as_typed
from stanmagic.lang.type_inference import Inferred, infer, infer_nodes
from stanmagic.lang.upgrading.changes import NotedEdits
from stanmagic.lang.upgrading.renames import Rename

_RENAMED = {
    "binomial_coefficient_log": "lchoose",
    "cov_exp_quad": "gp_exp_quad_cov",
    "fabs": "abs",
    "get_lp": "target",
    "multiply_log": "lmultiply",
}
_LOGICAL = ("logical_and", "logical_or", "logical_negation")


class ExpressionUpgrader:
    def __init__(
        self,
        edits: NotedEdits,
        scopes: Scopes,
        reserved: Mapping[str, Rename],
        functions: Mapping[str, Rename],
    ) -> None:
        self.edits = edits
        self.scopes = scopes
        self._reserved = reserved
        self._functions = functions

    def upgrade(self, root: Expression) -> None:
        types: dict[int, Inferred] = {}  # Worked out only if it has a condition.
        for node in reversed(list(root.walk())):
            if isinstance(node, Name) and node.value in self.scopes.symbols:
                self.rename_variable(node.value, node.span.head)
            elif isinstance(node, Name) and as_typed(node.value) in self.scopes.functions:
                self.rename_function(as_typed(node.value), node.span.head)
            elif isinstance(node, Call):
                self._call(node)
            for operand in self._conditions(node):
                types = types or infer_nodes(self.scopes, root)
                self.condition(operand, types[id(operand)], enclose=node.value == "!")

    def rename_variable(self, name: str, position: int) -> None:
        self._rename(position, self._reserved.get(as_typed(name)))

    def rename_function(self, name: str, position: int) -> None:
        self._rename(position, self._function_rename(name))

    def condition(self, node: Expression, inferred: Inferred, *, enclose: bool = False) -> None:
        """Compare a real number with 0, where it is taken as true or false."""
        if inferred.is_integer is not False:
            return
        self._enclose_conditional(node)
        opening, closing = ("(", " != 0)") if enclose else ("", " != 0")
        self.edits.wrap(node.span, opening, closing)
        reason = "A real number no longer counts as true or false, so it is compared with 0."
        self.edits.note(node.span.start, node.span.stop, reason)

    def _conditions(self, node: Expression) -> tuple[Expression, ...]:
        """Return the parts of a node that are taken as true or false."""
        match node:
            case Call(name) if name in _LOGICAL and name not in self.scopes.functions:
                return node.parts
            case Operation("!" | "&&" | "||"):
                return node.parts
            case Conditional():
                return node.parts[:1]
        return ()

    def _enclose_conditional(self, node: Expression) -> None:
        if isinstance(node, Conditional) and node.span.start == node.parts[0].span.start:
            self.edits.wrap(node.span, "(", ")")

    def _function_rename(self, name: str) -> Rename | None:
        return self._functions.get(name) or self._reserved.get(name)

    def _rename(self, position: int, rename: Rename | None) -> None:
        if rename:
            self.edits.replace(position, rename.name)
            self.edits.note(position, position + 1, rename.reason)

    def _call(self, call: Expression) -> None:
        name, count = call.value, len(call.parts)
        if self.scopes.overloads(name, count):
            self._respell(call, self._function_rename(name))
        elif (name, count) == ("if_else", 3):
            self._if_else(call)
        elif (name, count) == ("fabs", 1):
            self._fabs(call, infer(self.scopes, call.parts[0]))
        # poisson_log(y | a) was never Stan, and could mean either of two distributions.
        elif (new := _RENAMED.get(name) or _new_density(name)) and self._separator(call) != "|":
            self._respell(
                call, self._functions.get(new) or Rename(new, f"{name} is now called {new}.")
            )
        else:
            is_unnormalised = name.endswith(UNNORMALISED_ENDINGS)  # Defined along with a density.
            self._respell(call, self._functions.get(name) if is_unnormalised else None)

    def _separator(self, call: Expression) -> str:
        return self.edits.tokens[call.parts[0].span.stop].text if call.parts else ""

    def _respell(self, call: Expression, rename: Rename | None) -> None:
        """Give a call its new name, if it has one, and the bar that its name may call for."""
        name, head = rename.name if rename else call.value, call.span.head
        if not name.endswith(CONDITIONAL_ENDINGS) or self._separator(call) != ",":
            self._rename(head, rename)
            return
        self.edits.replace(head, name)
        self.edits.replace_spaced(call.parts[0].span.stop, "|")
        reason = "A probability function now takes | after its first argument, not a comma."
        stop = call.parts[-1].span.stop + 1
        self.edits.note(head, stop, f"{rename.reason} {reason}" if rename else reason)

    def _fabs(self, call: Expression, argument: Inferred) -> None:
        self.edits.replace(call.span.head, "abs")
        if argument.is_integer is False:
            self.edits.note(call.span.head, call.span.head + 1, "fabs is now called abs.")
            return
        # abs keeps an integer an integer, and a division after it would then round down.
        if argument.is_integer and argument.depth != 0:
            # An array cannot be multiplied, and in C++ round() and the like leave it integers.
            self.edits.wrap(call.span, "pow(", ", 1.0)")
        else:
            self.edits.space_inside(call.span.start)
            self.edits.wrap(call.span, "(1.0 *", ")")
        reason = "fabs is now called abs. The rest keeps the result a real number, as it was."
        self.edits.note(call.span.start, call.span.stop, reason)

    def _if_else(self, call: Expression) -> None:
        condition, then, otherwise = call.parts
        branches = (*then.calls(), *otherwise.calls())
        if any(node.value.endswith("_lp") for node in branches):
            return  # if_else ran both branches, so both added to the target; `? :` runs one.
        self.condition(condition, infer(self.scopes, condition))
        self._enclose_conditional(condition)
        self.edits.replace(call.span.head, "(")
        self.edits.remove(call.span.head + 1)
        self.edits.replace_spaced(condition.span.stop, "?")
        self.edits.replace_spaced(then.span.stop, ":")
        reason = "if_else(test, a, b) is now written test ? a : b."
        self.edits.note(call.span.head, otherwise.span.stop + 1, reason)


def _new_density(name: str) -> str | None:
    """Return `normal_lpdf` for `normal_log`, and the like, or None for any other name."""
    for old, new in (("_cdf_log", "_lcdf"), ("_ccdf_log", "_lccdf")):
        if name.endswith(old) and name.removesuffix(old) in DISTRIBUTIONS:
            return name.removesuffix(old) + new
    if name.endswith("_log") and name.removesuffix("_log") in DISTRIBUTIONS:
        return density_name(name.removesuffix("_log"))
    return None
