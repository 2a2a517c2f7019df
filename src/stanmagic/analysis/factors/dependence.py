"""What the values in a term come from: parameters, data that may be observations, or both."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Final

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression
from stanmagic.lang.built_ins import PICKING, built_in
from stanmagic.lang.expressions import Binary, Call, Descent, Index, Name
from stanmagic.lang.type_inference import INT

_BLOCKS: Final = ("transformed data", "transformed parameters", "model")


class Dependence:
    """Which variables are fixed by the data, which depend on parameters, and how."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.data = graph.declared("data")
        self.fixed = graph.declared("data", "transformed data")
        self.unknown = flow.downstream(graph.declared("parameters"), graph.steps(*_BLOCKS))
        shapes = (symbol.type.shape for symbol in graph.symbols.values() if symbol.type)
        in_sizes = {name for shape in shapes for size in shape for name in size.names()}
        self.sizes = {name for name in in_sizes & self.data if not self.is_array(name)}

    @cached_property
    def parameter_sizes(self) -> set[str]:
        """The variables that decide how many elements the parameters have."""
        return self.inputs(self.graph.declared("parameters")) & self.fixed

    def inputs(self, names: Iterable[str], with_sizes: bool = True) -> set[str]:
        """Return `names` and all that they are computed from, by default their sizes too."""
        reached: set[str] = set()
        pending = set(names)
        while pending := (pending - reached) & self.graph.symbols.keys():
            reached |= pending
            steps = [step for name in pending for step in self.graph.assignments_to(name)]
            sizes = [self.size_names(name) for name in pending] if with_sizes else []
            pending = set().union(*sizes, *(step.reads() for step in steps))
        return reached

    def is_unknown(self, node: Expression) -> bool:
        """Return whether an expression depends on a parameter."""
        return bool(node.names() & self.unknown)

    def shape(self, name: str) -> tuple[Expression, ...]:
        declared = self.graph.symbols[name].type
        return declared.shape if declared else ()

    def is_array(self, name: str) -> bool:
        return bool(self.shape(name))

    def sources(self, name: str) -> set[str]:
        """Return the data that a variable of data or transformed data is computed from, sizes
        aside.
        """

        def read_by(targets: set[str]) -> Iterator[str]:
            for target in targets:
                for step in self.graph.assignments_to(target):
                    yield from step.reads(by_value=True)

        names = flow.closure([name], read_by)
        return (names & self.data) - self.sizes

    def size_names(self, name: str) -> set[str]:
        return {read for size in self.shape(name) for read in size.names()}

    def traced(
        self, roots: Iterable[Expression], parts: Descent, with_guards: bool
    ) -> Iterator[Expression]:
        """Yield every node that `parts` reaches, through the variables that the model computes."""
        pending, seen = list(roots), set()
        while pending:
            yield (node := pending.pop())
            pending += parts(node)
            if isinstance(node, Name) and node.value not in seen and node.value not in self.fixed:
                seen.add(node.value)
                for step in self.graph.assignments_to(node.value):
                    pending += [step.value, *(flow.guards(step.around) if with_guards else ())]

    def fixed_names(self, nodes: Iterable[Expression]) -> set[str]:
        return {node.value for node in nodes if isinstance(node, Name)} & self.fixed

    def data_mixed_into(self, subject: Expression) -> set[str]:
        """Return the data in a density's subject, apart from indexes, sizes and coefficients."""
        names = self.fixed_names(self.traced([subject], self._value_parts, with_guards=False))
        return {name for name in names if self.sources(name)}

    def _value_parts(self, node: Expression) -> Sequence[Expression]:
        if isinstance(node, Index):
            return node.parts[:1]
        if isinstance(node, Call) and not self.graph.functions(node.value):
            is_picking = node.value.startswith(PICKING)
            return [
                part for part in node.parts if not is_picking or self.graph.type_of(part) != INT
            ]
        if isinstance(node, Binary) and node.value in ("*", "/") and self.is_unknown(node):
            return [part for part in node.parts if not self._is_coefficient(part, node)]
        return node.parts

    def _is_coefficient(self, part: Expression, product: Expression) -> bool:
        if self.is_unknown(part):
            return False
        if not any(map(self.is_array, flow.containers(part) & self.fixed)):
            return True
        node_type, other = self.graph.type_of(part), product.parts[1]
        is_left = part is product.parts[0] and not self.graph.is_scalar(other)
        return is_left and node_type is not None and node_type.base in ("matrix", "row_vector")

    def is_about_parameters(self, node: Expression) -> bool:
        """Return whether a density's subject is made of parameters, with no observations in it."""
        return bool(flow.containers(node) & self.unknown) and not self.data_mixed_into(node)

    def parameters_in(self, roots: Iterable[Expression]) -> frozenset[str]:
        nodes = self.traced(roots, lambda node: node.parts, with_guards=False)
        names = frozenset(node.value for node in nodes if isinstance(node, Name))
        return names & self.graph.declared("parameters")

    def reads_values_of(self, roots: Iterable[Expression], names: Collection[str]) -> bool:
        """Return whether single values of these data flow in, and not just a summary of them."""

        def parts(node: Expression) -> Sequence[Expression]:
            if isinstance(node, Name) and node.value in self.fixed and self.is_array(node.value):
                return [step.value for step in self.graph.assignments_to(node.value) if fresh(step)]
            is_summary = isinstance(node, Call) and built_in(node.value).is_summary and node.parts
            return () if is_summary and node.parts[0].value in self.fixed else node.parts

        def fresh(step: flow.Assignment) -> bool:
            is_new = id(step) not in followed
            followed.add(id(step))
            return is_new

        followed: set[int] = set()
        return bool(self.fixed_names(self.traced(roots, parts, with_guards=True)) & set(names))
