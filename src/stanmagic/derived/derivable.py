"""Lists and names the variables that can be derived. No name hides one of the user's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from stanmagic.analysis.factors import Factors, Outcome
from stanmagic.analysis.series import series_of
from stanmagic.transforms.replay_outputs import Quantity

ONE_STEP = "_one_step"
GROUPS = {Quantity.REPLICATE: "posterior_predictive", Quantity.LOG_LIK: "log_likelihood"}


@dataclass(frozen=True, eq=False)
class DerivedVariable:
    """A variable that can be computed from the model block, such as `y_rep` or `log_lik`."""

    name: str
    quantity: Quantity
    outcome: Outcome
    imitates: str  # The outcome's source, or the outcome itself.
    is_one_step: bool = False  # A series' replicate, each value drawn from the observed past.

    @property
    def is_transformed_back(self) -> bool:
        """Whether its values are on the source's scale, with the outcome's transform undone."""
        return self.imitates == self.outcome.source and self.quantity is not Quantity.LOG_LIK


def derivable_variables(
    factors: Factors, taken: Collection[str], replicated: Collection[str], has_log_lik: bool
) -> Mapping[str, DerivedVariable]:
    """Return the variables by name, with `_derived` added to a name that is `taken`.

    `replicated` are the data that the program has replicates of its own for.
    """
    variables: dict[str, DerivedVariable] = {}
    for variable in _candidates(factors, replicated, has_log_lik):
        name, source = variable.name, variable.outcome.source
        if name in taken and variable.imitates != source and source:
            continue
        while name in taken or name in variables:
            name += "_derived"
        variables[name] = replace(variable, name=name)
    return variables


def _candidates(
    factors: Factors, replicated: Collection[str], has_log_lik: bool
) -> Iterator[DerivedVariable]:
    for outcome in factors.outcomes:
        is_as_modelled = not outcome.likelihoods[0].steps and not outcome.is_only_counted
        names = [outcome.source, outcome.name if is_as_modelled else ""]
        if outcome.source not in replicated:
            imitated = [name for name in dict.fromkeys(names) if name]
            for name in imitated:
                yield DerivedVariable(f"{name}_rep", Quantity.REPLICATE, outcome, name)
            for name in imitated if outcome in series_of(factors) else ():
                yield DerivedVariable(
                    f"{name}_rep{ONE_STEP}", Quantity.REPLICATE, outcome, name, True
                )
    for outcome in () if has_log_lik else factors.outcomes:
        name = f"log_lik_{outcome.name}" if len(factors.outcomes) > 1 else "log_lik"
        yield DerivedVariable(name, Quantity.LOG_LIK, outcome, outcome.name)
