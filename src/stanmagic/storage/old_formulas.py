"""Works out the record of a formula that was saved in format 1, 2 or 3.

Those kept each prior as text, and told what a variable was for by its name alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stanmagic.data.encoder import Encoder
from stanmagic.data.formula_record import (
    DataEntry,
    FormulaRecord,
    GroupVariables,
    PriorChoice,
    ResultPrior,
)
from stanmagic.lang import Program


@dataclass(frozen=True)
class OldFormula:
    text: str
    outcome: str
    priors: Sequence[tuple[str, str]]  # Each result, and its prior.


def with_todays_formula(
    encoder: Encoder, old: OldFormula, values: Mapping[str, Any], program: Program
) -> Encoder:
    declared = {variable.name for variable in program.declarations}
    groups = [name[2:] for name in values if name.startswith("J_")]
    groupings = tuple(
        GroupVariables(
            by=(recipe and recipe.reading.columns) or (group,),
            parameter="",
            effects=f"r_{group}",
            standardised=f"z_{group}",
            index=f"{group}_id",
            design=f"Z_{group}" if f"Z_{group}" in values else "",
            intercept="Intercept" if "Intercept" in declared else "",
            slopes="b",
            common_design="X",
        )
        for group in groups
        for recipe in [encoder.recipe(f"{group}_id")]
    )
    # These made the slopes non-centred, which suits the prior.
    for_prior = {"precision": 0.0, "overlap": 0.0, "stretch": 1.0}
    settings = [
        (f"{part}_{group}", number)
        for group in groups
        if f"overlap_{group}" in values
        for part, number in for_prior.items()
    ]
    priors = tuple(_result_prior(*pair, old, values, declared) for pair in old.priors)
    record = FormulaRecord(old.text, old.outcome, priors, groupings, (("prior_only", 1), *settings))
    return replace(encoder, formula=record)


def _result_prior(
    result: str, text: str, old: OldFormula, values: Mapping[str, Any], declared: set[str]
) -> ResultPrior:
    distribution, _, numbers = text.removesuffix(")").partition("(")
    prior = PriorChoice(distribution, tuple(map(float, numbers.split(","))))
    variable, is_element, _ = result.partition("[")
    if not is_element:
        centred, root = f"{result}_centred", f"L_{result.removeprefix('corr_')}"
        subject = next((name for name in (centred, root) if name in declared), result)
        return ResultPrior(result, prior, subject, is_at_means=result in ("Intercept", "cutpoints"))
    row = [name for name, _ in old.priors if name.startswith(f"{variable}[")].index(result)
    entries: list[DataEntry] = [(n, (row,)) for n in values if n.startswith(f"{variable}_prior_")]
    if f"{variable}_prior" in values:
        entries = [(f"{variable}_prior", (row, at)) for at in range(len(prior.arguments))]
    return ResultPrior(result, prior, variable, row, tuple(entries))
