"""Makes reals of the integer arguments that Stan's math library would get wrong.

In CmdStan 2.39, `log` of an array of integers gives integers: log({2, 3}) is {0, 1}, with no
warning. A few other functions do the like. Only the text that is built changes, to mean what the
Stan language says that the user's text means.
"""

from stanmagic.lang.built_ins import built_in
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import Call, Expression, IntLiteral
from stanmagic.lang.scopes import Scopes
from stanmagic.lang.statement_parser import Tree, parse
from stanmagic.lang.type_inference import infer


def promote(tree: Tree) -> Tree:
    """Return the program with those arguments made real, or `tree` itself if it has none."""
    edits = Edits(tree.tokens)
    for root in tree.whole_expressions():
        for call in reversed(list(root.calls())):
            for position, argument in enumerate(call.parts):
                if _goes_wrong(tree.scopes, call, position):
                    _make_real(argument, edits)
    return parse(edits.result()) if edits else tree


def _make_real(argument: Expression, edits: Edits) -> None:
    if isinstance(argument, IntLiteral):  # So that 3 and 3.5 still share a build.
        edits.replace(argument.span.head, f"{argument.value}.0")
    else:  # pow is exact here, and unlike multiplication it takes an array.
        edits.wrap(argument.span, "pow(", ", 1.0)")


def _goes_wrong(scopes: Scopes, call: Call, position: int) -> bool:
    function = built_in(call.value)
    is_always_wrong = position in function.wrong_for_integers_at
    if not (is_always_wrong or function.is_wrong_for_integer_arrays):
        return False
    if scopes.overloads(call.value, len(call.parts)):
        return False
    argument = infer(scopes, call.parts[position])
    return bool(argument.is_integer) and (is_always_wrong or argument.depth != 0)
