"""Replays mixtures. Each carrier gets companions that hold its weights, draws and means."""

from stanmagic.analysis.factors import Factors, Likelihood
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.mixtures import Mixtures, Reduction
from stanmagic.analysis.factors.terms import law_of
from stanmagic.analysis.printing import named, swapped, written
from stanmagic.analysis.symbols import as_typed
from stanmagic.lang import Expression, Statement
from stanmagic.transforms.laws import OneLaw, inline_arguments
from stanmagic.transforms.replay_outputs import Outputs, Quantity
from stanmagic.transforms.text import Lines, type_text

_COMBINED = {
    Quantity.REPLICATE: "{values}[categorical_rng({chances})]",
    Quantity.MEAN: "dot_product({values}, {chances})",
}
_NONE = "not_a_number()"


class MixtureWriter:
    def __init__(self, out: Lines, factors: Factors, outputs: Outputs) -> None:
        self._out, self._outputs = out, outputs
        self._mixtures = Mixtures(Dependence(factors.graph))
        # By carrier that a mixture reads, which companions it needs.
        self._needed: dict[str, set[Quantity]] = {}
        for outcome in factors.outcomes:
            for each in (each for each in outcome.likelihoods if each.form == "mixture"):
                wanted = {q for q in _COMBINED if outputs.wants(outcome, q) and self._can(each, q)}
                for name in self._parts(each)[1]:
                    self._needed.setdefault(name, set()).update(wanted)

    def reduced(self, mixture: Likelihood, quantity: Quantity) -> str:
        """Its draw or its mean, or "" if a component has none."""
        assert mixture.value
        return self._reduced(mixture.value, quantity) if self._can(mixture, quantity) else ""

    def log_weight(self, mixture: Likelihood) -> str:
        assert mixture.value
        return self._mixtures.log_weight(mixture.value, self._weights)

    def write_companions(self, statement: Statement) -> None:
        """Before a statement that declares a carrier or assigns to one."""
        left = statement.expressions[0] if statement.kind == "assign" else named(statement.value)
        root = left
        while root.kind == "index":
            root = root.parts[0]
        if statement.kind not in ("declare", "assign") or root.value not in self._needed:
            return
        out, quantities = self._out, sorted(self._needed[root.value])
        weights = self._weights(root.value)
        if statement.type:
            names = [weights, *(self._values(root.value, each) for each in quantities)]
            out.add(*(f"{type_text(statement.type)} {name};" for name in names))
        if not statement.expressions:
            return

        def at(name: str) -> str:
            return written(swapped(left, lambda node: named(name) if node is root else None))

        sign, value = self._mixtures.assigned(statement)
        for quantity in quantities if self._mixtures.carries(value) else ():
            with out.block(self._outputs.when(quantity)):
                out.add(
                    f"{at(self._values(root.value, quantity))} = {self._reduced(value, quantity)};"
                )
        out.add(f"{at(weights)} {sign} {self._mixtures.log_weight(value, self._weights)};")

    def _parts(self, mixture: Likelihood) -> tuple[list[Expression], set[str]]:
        assert mixture.value
        return self._mixtures.parts(mixture.value, mixture.around)

    def _can(self, mixture: Likelihood, quantity: Quantity) -> bool:
        densities = self._parts(mixture)[0]
        return not mixture.joint_axes and all(self._of_density(d, quantity) for d in densities)

    def _of_density(self, node: Expression, quantity: Quantity) -> str:
        law = law_of(self._out.graph, node)
        one = OneLaw(self._out, law, inline_arguments(self._out, law))
        if quantity is Quantity.MEAN:
            return one.mean()
        return one.unbounded_draw() if self._outputs.is_hidden else one.draw()

    def _reduced(self, root: Expression, quantity: Quantity) -> str:
        how = Reduction(
            lambda node: self._of_density(node, quantity) or _NONE,
            lambda name: self._values(name, quantity),
            _COMBINED[quantity],
        )
        return self._mixtures.reduced(root, how, self._weights)

    def _weights(self, carrier: str) -> str:
        return self._out.name(f"{as_typed(carrier)}_weight")

    def _values(self, carrier: str, quantity: Quantity) -> str:
        return self._out.name(f"{as_typed(carrier)}_{quantity.name.lower()}")
