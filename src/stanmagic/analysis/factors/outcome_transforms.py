"""What is done to an outcome before it has a density, where that can be undone."""

from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import TransformStep
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Binary, Call, Verbatim, binary, call, number
from stanmagic.lang.printing import to_operand, to_stan

FUNCTIONS = ("log", "log2", "log10", "log1p", "logit")
_INVERSES = {
    "log": "exp({})",
    "log2": "exp2({})",
    "log10": "pow(10, {})",
    "log1p": "expm1({})",
    "logit": "inv_logit({})",
    "+": "({} - {})",
    "-": "({} + {})",
    "from": "({1} - {0})",
    "*": "({} / {})",
    "/": "({} * {})",
}


def peeled(
    dependence: Dependence, node: Expression
) -> tuple[Place, tuple[TransformStep, ...]] | None:
    """Return the place and steps of something like `(log(y) - centre) / 2`, if it is of data."""
    graph, steps = dependence.graph, list[TransformStep]()
    while (place := place_of(graph, node)) is None:
        if isinstance(node, Call) and node.value in FUNCTIONS and not graph.functions(node.value):
            steps.insert(0, TransformStep(node.value))
            node = node.parts[0]
        elif (
            isinstance(node, Call) and node.value == "to_vector" and _is_flat(graph, node.parts[0])
        ):
            node = node.parts[0]
        elif isinstance(node, Binary) and (split := _arithmetic(dependence, node)):
            steps.insert(0, split[0])
            node = split[1]
        else:
            return None
    return (place, tuple(steps)) if place.variable in dependence.fixed else None


def _is_flat(graph: Graph, node: Expression) -> bool:
    node_type = graph.type_of(node)
    return node_type is not None and node_type.rank == 1


def _arithmetic(
    dependence: Dependence, node: Expression
) -> tuple[TransformStep, Expression] | None:
    def is_one_number(part: Expression) -> bool:
        return part.names() <= dependence.fixed and dependence.graph.is_scalar(part)

    (left, right), sign = node.parts, node.value.removeprefix(".")
    if sign in ("+", "-", "*", "/") and is_one_number(right) and left.names():
        return TransformStep(sign, right), left
    if sign in ("+", "-", "*") and is_one_number(left):
        return TransformStep("from" if sign == "-" else sign, left), right
    return None


def origin(dependence: Dependence, name: str) -> tuple[str, tuple[TransformStep, ...]]:
    """Return the data and steps that a variable seems to come from. Its values must confirm it."""
    steps: tuple[TransformStep, ...] = ()
    followed = set()
    while name not in dependence.data:
        assignments = dependence.graph.assignments_to(name)
        inner = peeled(dependence, assignments[0].value) if len(assignments) == 1 else None
        if inner is None or name in followed:
            return "", ()
        followed.add(name)
        name, steps = inner[0].variable, (*inner[1], *steps)
    return name, steps


def undone(steps: tuple[TransformStep, ...], value: str) -> str:
    """Return Stan that takes a transformed value back through the steps."""
    for step in reversed(steps):
        value = _INVERSES[step.operation].format(value, step.operand and to_operand(step.operand))
    return value


def applied(steps: tuple[TransformStep, ...], element: str, is_integer: bool) -> str:
    """Return Stan that takes one element through the steps."""
    node: Expression = Verbatim(element)
    if is_integer and steps:  # Or a division would round.
        node = binary(number("1.0"), "*", node)
    for step in steps:
        if step.operand is None:
            node = call(step.operation, node)
        elif step.operation == "from":
            node = binary(step.operand, "-", node)
        else:
            node = binary(node, step.operation, step.operand)
    return to_stan(node)
