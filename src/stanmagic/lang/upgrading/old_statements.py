"""Upgrades what Stan has removed from statements and declarations."""

from collections.abc import Sequence
from itertools import dropwhile

from stanmagic.lang import statements as st
from stanmagic.lang.declaration_parser import OldArray
from stanmagic.lang.expressions import Binary, Expression, Index, Name
from stanmagic.lang.statement_parser import Tree
from stanmagic.lang.statements import Statement
from stanmagic.lang.type_inference import infer
from stanmagic.lang.upgrading.changes import NotedEdits
from stanmagic.lang.upgrading.old_expressions import ExpressionUpgrader
from stanmagic.lang.upgrading.renames import function_renames, is_distribution, reserved_renames


def upgrade_tree(tree: Tree) -> NotedEdits:
    """Return the edits that turn an old program into a current one with the same meaning."""
    edits = NotedEdits(tree.tokens)
    upgrader = _StatementUpgrader(
        edits, tree.scopes, reserved_renames(tree), function_renames(tree)
    )
    for expression in tree.whole_expressions():
        upgrader.upgrade(expression)
    for statement in st.walk(tree.scopes.blocks):
        upgrader.statement(statement)
    _move_array_sizes(edits, tree.old_arrays)
    return edits


class _StatementUpgrader(ExpressionUpgrader):
    def statement(self, statement: Statement) -> None:
        head = statement.span.head
        match statement:
            case st.Declare():
                self.rename_variable(statement.value, head)
                if statement.expressions:
                    self._arrow(statement.expressions[0].span.start - 2)
            case st.For():
                self.rename_variable(statement.value, head)
            case st.FunctionDefinition():
                self.rename_function(statement.value, head)
                for argument in statement.arguments:
                    self.statement(argument)
            case st.If() | st.While():
                for condition in statement.expressions:
                    self.condition(condition, infer(self.scopes, condition))
            case st.CallStatement():
                self._increment_log_prob(statement.expressions[0])
            case st.Tilde():
                self._ending_after_tilde(statement)
                self._rename_distribution(statement)
            case st.Assign() if statement.left.value == "lp__":
                self._add_to_lp(statement)
                return
            case st.Assign():
                self._arrow(head)
                self._flatten_indexes(statement.left)
        for expression in statement.expressions:
            self._read_lp(expression)

    def _arrow(self, position: int) -> None:
        if [token.text for token in self.edits.tokens[position : position + 2]] == ["<", "-"]:
            self.edits.replace(position, "=")
            self.edits.remove(position + 1)
            self.edits.note(position, position + 2, "Assignment is now written with =.")

    def _increment_log_prob(self, call: Expression) -> None:
        name, head = call.value, call.span.head
        if name != "increment_log_prob" or len(call.parts) != 1 or name in self.scopes.functions:
            return
        self.edits.replace(head, "target")
        self.edits.replace_spaced(head + 1, "+=")
        self.edits.remove(call.parts[0].span.stop)
        self.edits.note(head, call.span.stop, "increment_log_prob(x) is now written target += x.")

    def _ending_after_tilde(self, tilde: Statement) -> None:
        name, head = tilde.value, tilde.span.head
        stem, _, ending = name.rpartition("_")
        if is_distribution(name, self.scopes.functions) or f"{name}_log" in self.scopes.functions:
            return
        # Only the user's own _log is sure: `~ gamma_log(...)` may be a try at a log link.
        if ending in ("lpdf", "lpmf") or (ending == "log" and name in self.scopes.functions):
            self.edits.replace(head, stem)
            self.edits.note(head, head + 1, f"After ~, a distribution is named without _{ending}.")

    def _rename_distribution(self, tilde: Statement) -> None:
        name = tilde.value.removesuffix("_lpdf").removesuffix("_lpmf")
        if density := self._functions.get(f"{name}_lpdf") or self._functions.get(f"{name}_lpmf"):
            self._rename(tilde.span.head, density._replace(name=density.name.rpartition("_")[0]))

    def _add_to_lp(self, assignment: Statement) -> None:
        """Upgrade `lp__ <- lp__ + x`. Other ways of setting lp__ have no equal today."""
        left, right = assignment.expressions
        operator = assignment.span.head
        dropped = () if assignment.value == "+=" else _lp_term(right)
        if dropped is None or assignment.value not in ("=", "+="):
            return
        self._read_lp(right, keep=dropped)
        self.edits.replace(left.span.head, "target")
        self.edits.replace(operator, "+=")
        for position in (*range(operator + 1, right.span.start), *dropped):
            self.edits.remove(position)
        reason = "Adding to lp__ is now written target += x."
        self.edits.note(left.span.start, right.span.stop, reason)

    def _read_lp(self, root: Expression, keep: Sequence[int] = ()) -> None:
        for node in root.walk():
            if node.value == "lp__" and isinstance(node, Name) and node.span.head not in keep:
                self.edits.replace(node.span.head, "target()")
                self.edits.note(node.span.head, node.span.head + 1, "lp__ is now read as target().")

    def _flatten_indexes(self, left: Expression) -> None:
        """Turn `a[:][1]` into `a[:, 1]`, which is what it meant on the left of an assignment."""

        def has_no_slice(node: Expression) -> bool:
            return not any(infer(self.scopes, index).depth for index in node.parts[1:])

        if left.span.start != next(node for node in left.walk() if not node.parts).span.head:
            return  # In parentheses, which no Stan has allowed.
        chain, inner = [], left
        while isinstance(inner, Index):
            chain.append(inner)
            inner = inner.parts[0]
        from_slice = dropwhile(has_no_slice, reversed(chain))
        openings = [node.span.head for node in from_slice][1:]
        for opening in openings:
            self.edits.replace(opening - 1, ",")
            self.edits.remove(opening)
            self.edits.space_before(opening + 1)
        if openings:
            reason = "To assign to a slice, its indexes now go in one pair of brackets."
            self.edits.note(left.span.start, left.span.stop, reason)


def _lp_term(total: Expression) -> tuple[int, ...] | None:
    """Return the tokens to drop from a sum that starts or ends with lp__, to leave the rest."""
    if isinstance(total, Binary) and total.value == "+" and total.parts[1].value == "lp__":
        return tuple(range(total.span.head, total.parts[1].span.stop))
    while isinstance(total, Binary) and total.value in ("+", "-"):
        first = total.parts[0]
        if first.value == "lp__":
            return tuple(range(first.span.start, first.span.stop + (total.value == "+")))
        total = first
    return None


def _move_array_sizes(edits: NotedEdits, arrays: Sequence[OldArray]) -> None:
    # Copied first, because a type that is repeated must not take along the sizes put before it.
    elements = {array.element: edits.copy(array.element) for array in arrays}
    for element, brackets, comma in arrays:
        start = element.start if comma is None else comma + 1
        prefix = [*edits.new_tokens("array", start), *edits.copy(brackets)] if brackets else []
        edits.space_inside(start)
        if comma is not None:
            edits.replace(comma, ";")
            edits.space_before(start)
            edits.prepend(start, elements[element])
            edits.space_inside(start)
        edits.prepend(start, prefix)
        for position in brackets:
            edits.remove(position)
        if edits.tokens[brackets.stop].kind == "name":
            edits.space_before(brackets.stop)
        reason = "An array is now declared with the word array and its sizes before the type."
        edits.note(start, brackets.stop, reason)
