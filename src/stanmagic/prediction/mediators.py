"""Predicts an outcome that depends on another one which the new rows lack, by drawing both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from stanmagic.analysis.factors import Outcome
from stanmagic.data.encoding import NewRows
from stanmagic.derived import stand_ins
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.quantities import Derived
from stanmagic.derived.simulating import Simulator
from stanmagic.prediction.new_rows import PredictionBasis, prepare_run
from stanmagic.transforms.replay_outputs import Quantity


@dataclass(frozen=True, eq=False)
class Mediation:
    """Outcomes that are drawn in turn, as the later ones depend on absent earlier ones."""

    simulator: Simulator
    mediators: tuple[str, ...]  # The data that the rows lack.

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.simulator.outcomes

    @property
    def note(self) -> str:
        names = " and ".join(self.mediators)
        return f"The rows do not have {names}, so that was drawn first, and the rest from it."

    def includes(self, variable: DerivedVariable) -> bool:
        """Return whether this variable is one of the replicates that it draws."""
        return variable.quantity is Quantity.REPLICATE and variable.outcome in self.outcomes


def mediation_for(
    derived: Derived, basis: PredictionBasis, new: NewRows, variables: Sequence[DerivedVariable]
) -> Mediation | None:
    """Return None unless some outcome needs one that is absent, and all can be drawn in turn."""
    outcomes = {
        variable.outcome for variable in variables if variable.quantity is Quantity.REPLICATE
    }
    absent = {outcome.source: outcome for outcome in outcomes if outcome.source in new.stand_ins}
    if len(outcomes) < 2 or not absent:
        return None
    needs = {
        outcome: [absent[name] for name in stand_ins.data_needed(derived.factors, outcome, absent)]
        for outcome in derived.factors.outcomes
        if outcome in outcomes
    }
    try:
        order = list(TopologicalSorter({o: n for o, n in needs.items() if n}).static_order())
    except CycleError:
        return None
    mediators = [outcome.source for outcome in order if any(outcome in n for n in needs.values())]
    keys = [(outcome.name, Quantity.REPLICATE) for outcome in order]
    if not order:
        return None
    run = prepare_run(basis, replace(new, stand_ins=new.stand_ins.difference(mediators)), keys)
    if run.plan.why_not:
        return None
    advice = f"Add {' and '.join(mediators)} to the rows."
    return Mediation(derived.simulator(run.replayer, order, advice), tuple(mediators))
