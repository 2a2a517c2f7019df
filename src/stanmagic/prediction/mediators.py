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
from stanmagic.prediction.new_rows import Basis, prepared
from stanmagic.transforms.replay_outputs import Quantity


@dataclass(frozen=True, eq=False)
class Mediation:
    simulator: Simulator
    mediators: tuple[str, ...]  # The data that the rows lack.

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.simulator.outcomes

    @property
    def note(self) -> str:
        names = " and ".join(self.mediators)
        return f"The rows do not have {names}, so that was drawn first, and the rest from it."

    def draws(self, offer: DerivedVariable) -> bool:
        return offer.quantity is Quantity.REPLICATE and offer.outcome in self.outcomes


def mediation_for(
    derived: Derived, basis: Basis, new: NewRows, offers: Sequence[DerivedVariable]
) -> Mediation | None:
    """Return None unless some outcome needs one that is absent, and all can be drawn in turn."""
    outcomes = {each.outcome for each in offers if each.quantity is Quantity.REPLICATE}
    absent = {each.source: each for each in outcomes if each.source in new.stand_ins}
    if len(outcomes) < 2 or not absent:
        return None
    needs = {
        each: [absent[name] for name in stand_ins.data_needed(derived.factors, each, absent)]
        for each in derived.factors.outcomes
        if each in outcomes
    }
    try:
        order = list(TopologicalSorter({o: n for o, n in needs.items() if n}).static_order())
    except CycleError:
        return None
    mediators = [each.source for each in order if any(each in n for n in needs.values())]
    keys = [(each.name, Quantity.REPLICATE) for each in order]
    if not order:
        return None
    ready = prepared(basis, replace(new, stand_ins=new.stand_ins.difference(mediators)), keys)
    if ready.plan.why_not:
        return None
    advice = f"Add {' and '.join(mediators)} to the rows."
    return Mediation(derived.simulator(ready.replayer, order, advice), tuple(mediators))
