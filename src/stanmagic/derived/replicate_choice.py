"""Lists the replicates that a fit has or can derive, and picks the one to show."""

import numpy as np

from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import SIMULATE
from stanmagic.errors import StanError
from stanmagic.transforms.replay_outputs import Quantity

HOW_TO_ADD = """Add one to generated quantities, named after the outcome, for example:
  array[N] real y_rep = normal_rng(mu, sigma);"""


def replicate_names(samples: Samples) -> list[str]:
    """Return the names of the fit's replicates, the best for a predictive check first.

    In a simulation that imitates no data, the longest of its results stand for the data.
    """
    derived, derivable = derived_of(samples), derivable_replicates(samples)
    group = samples.group("posterior_predictive")
    sampled = [name for name, array in group.items() if array.size and name not in derivable]
    # Where one of the program's own is for other rows, ours is the better check.
    also_derived = {variable.imitates for variable in derivable.values()}
    first = [name for name in sampled if role_of(group[name]).imitates not in also_derived]
    names = list(dict.fromkeys([*first, *derivable, *sampled]))
    if names or samples.method != SIMULATE or (derived and samples.run.origin.prior_only):
        return names
    lengths = {
        name: array.shape[2]
        for name in samples.posterior_names
        if (array := samples.variable(name)).ndim == 3 and np.ptp(array.values, axis=1).any()
    }
    return [name for name, length in lengths.items() if length == max(lengths.values())]


def derivable_replicates(samples: Samples) -> dict[str, DerivedVariable]:
    derived = derived_of(samples)
    return (
        {variable.name: variable for variable in derived.variables_of(Quantity.REPLICATE)}
        if derived
        else {}
    )


def choose_replicate(samples: Samples, name: str | None) -> str:
    """Return the name of the first replicate, or of the first that imitates the data `name`.

    Any other name is returned as it is. Raise if there is no replicate and no name.
    """
    names, derived = replicate_names(samples), derived_of(samples)
    if (
        not names
        and derived
        and not derived.factors.is_understood
        and name not in samples.variables
    ):
        derived.density_check()  # It says which statement is in the way.
    if name is None and not names:
        raise StanError(f"This fit has no replicate of its data. {HOW_TO_ADD}")
    group = samples.group("posterior_predictive")
    imitated = {key: role_of(array).imitates for key, array in group.items()}
    imitated |= {key: variable.imitates for key, variable in derivable_replicates(samples).items()}
    return next(
        (candidate for candidate in names if name in (None, imitated.get(candidate))), name or ""
    )


def is_replicate_ready(samples: Samples) -> bool:
    """Return whether the first replicate can be had without running Stan."""
    derived, name = derived_of(samples), choose_replicate(samples, None)
    variable = derivable_replicates(samples).get(name)
    return derived is None or variable is None or derived.stored(variable) is not None
