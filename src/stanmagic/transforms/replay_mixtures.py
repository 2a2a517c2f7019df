"""Replays mixtures.

A *carrier* is a local variable that holds components' log densities on their way to the target.
Each gets *companions*: variables of the same shape that hold the weights, draws and means.
"""

from stanmagic.analysis.densities import distribution_call
from stanmagic.analysis.factors import Factors, MixtureLikelihood
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.mixtures import Mixtures, Reduction
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import Name, split_indexes
from stanmagic.lang.printing import local_type, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Assign, Declare
from stanmagic.transforms.distribution_code import DistributionCode, inline_arguments
from stanmagic.transforms.replay_outputs import Outputs, Quantity
from stanmagic.transforms.stan_writer import StanWriter

COMBINED = {
    Quantity.REPLICATE: "{values}[categorical_rng({chances})]",
    Quantity.MEAN: "dot_product({values}, {chances})",
}
_NONE = "not_a_number()"


class MixtureWriter:
    """The writer of mixtures' draws and means."""

    def __init__(self, out: StanWriter, factors: Factors, outputs: Outputs) -> None:
        self._out, self._outputs = out, outputs
        self._mixtures = Mixtures(Dependence(factors.graph))
        # By carrier that a mixture reads, which companions it needs.
        self._needed: dict[str, set[Quantity]] = {}
        for outcome in factors.outcomes:
            for mixture in (
                likelihood
                for likelihood in outcome.likelihoods
                if isinstance(likelihood, MixtureLikelihood)
            ):
                wanted = {
                    q for q in COMBINED if outputs.wants(outcome, q) and self._can(mixture, q)
                }
                for name in self._parts(mixture)[1]:
                    self._needed.setdefault(name, set()).update(wanted)

    def reduced(self, mixture: MixtureLikelihood, quantity: Quantity) -> str:
        """Return Stan for a mixture's draw or mean, or "" if a component has none."""
        return self._reduced(mixture.value, quantity) if self._can(mixture, quantity) else ""

    def log_weight(self, mixture: MixtureLikelihood) -> str:
        return self._mixtures.log_weight(mixture.value, self._weights)

    def write_companions(self, statement: Statement) -> None:
        """Write the companions' lines before a statement that declares or assigns a carrier."""
        left = statement.expressions[0] if isinstance(statement, Assign) else Name(statement.value)
        root, _ = split_indexes(left)
        if not isinstance(statement, Declare | Assign) or root.value not in self._needed:
            return
        out, quantities = self._out, sorted(self._needed[root.value])
        weights = self._weights(root.value)
        if isinstance(statement, Declare):
            names = [weights, *(self._values(root.value, quantity) for quantity in quantities)]
            out.declare(*(f"{local_type(statement.type)} {name};" for name in names))
        if not statement.expressions:
            return

        def at(name: str) -> str:
            return to_stan(left.substitute(lambda node: Name(name) if node is root else None))

        sign, value = self._mixtures.assigned(statement)
        for quantity in quantities if self._mixtures.carries(value) else ():
            with out.block(self._outputs.when(quantity)):
                out.add(
                    f"{at(self._values(root.value, quantity))} = {self._reduced(value, quantity)};"
                )
        out.add(f"{at(weights)} {sign} {self._mixtures.log_weight(value, self._weights)};")

    def _parts(self, mixture: MixtureLikelihood) -> tuple[list[Expression], set[str]]:
        return self._mixtures.parts(mixture.value, mixture.around)

    def _can(self, mixture: MixtureLikelihood, quantity: Quantity) -> bool:
        densities = self._parts(mixture)[0]
        return not mixture.joint_axes and all(self._of_density(d, quantity) for d in densities)

    def _of_density(self, node: Expression, quantity: Quantity) -> str:
        stated = distribution_call(self._out.graph, node)
        code = DistributionCode(self._out, stated, inline_arguments(self._out, stated))
        if quantity is Quantity.MEAN:
            return code.mean()
        return code.unbounded_draw() if self._outputs.is_hidden else code.draw()

    def _reduced(self, root: Expression, quantity: Quantity) -> str:
        how = Reduction(
            lambda node: self._of_density(node, quantity) or _NONE,
            lambda name: self._values(name, quantity),
            COMBINED[quantity],
        )
        return self._mixtures.reduced(root, how, self._weights)

    def _weights(self, carrier: str) -> str:
        return self._out.name(f"{as_typed(carrier)}_weight")

    def _values(self, carrier: str, quantity: Quantity) -> str:
        return self._out.name(f"{as_typed(carrier)}_{quantity.name.lower()}")
