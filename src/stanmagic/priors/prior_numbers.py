"""The numbers in a fit's priors, and the same model with others in their place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Prior, factors_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.fit_record import FitRecord
from stanmagic.formula.prior_choices import ARGUMENTS
from stanmagic.formula.prior_choices import PriorChoice as FormulaPrior
from stanmagic.lang import Expression, Program
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import IntLiteral, literal_value
from stanmagic.side_programs import edited_model

Kind = Literal["any", "positive", "fraction"]
MOST_NUMBERS = 60
_KINDS: dict[tuple[str, str], Kind] = {("0", ""): "positive", ("0", "1"): "fraction"}
_ROLES = {"mu": "location", "sigma": "scale", "nu": "df", "eta": "shape"}


@dataclass(frozen=True)
class PriorNumber:
    """One number in a prior, such as the 10 of normal(0, 10), and where to change it."""

    subject: str  # What the prior is on: a formula's result, or as the program has it.
    family: str
    role: str  # Which argument it is, such as "scale".
    value: float
    kind: Kind
    statement: int  # The same for the numbers of one prior.
    node: Expression | None = None  # Where it is, if it is in the program.
    entry: tuple[str, tuple[int, ...]] | None = None  # Or its variable and index in the data.


def prior_numbers(fit: FitRecord) -> list[PriorNumber]:
    """Return the numbers in the fit's priors that can change with no new build."""
    program = fit.model.program
    if fit.data.encoder.formula:
        return list(_of_formula(fit))
    priors = factors_of(graph_of(program)).priors
    return [
        number for at, prior in enumerate(priors) for number in _in_statement(program, prior, at)
    ]


def _in_statement(program: Program, prior: Prior, statement: int) -> Iterator[PriorNumber]:
    """Yield the numbers that are written in a prior's statement."""
    call, text = prior.distribution, program.lifted
    if call is None or prior.subject is None:
        return
    lifted = set(text.number_locations.values())
    names = ARGUMENTS.get(call.family) or [
        _ROLES.get(p.name, p.name) for p in call.traits.parameters
    ]
    for at, argument in enumerate(call.arguments):
        is_known = not call.is_user_defined and at < len(names)
        role = names[at] if is_known else f"argument {at + 1}"
        limits = call.traits.parameters[at].limits if is_known else ("", "")
        pending = [argument]
        while pending:
            node = pending.pop()
            value = literal_value(node)
            if value is None or node.location not in lifted:
                pending += reversed(node.parts) if value is None else ()
            elif node is argument:
                kind = _KINDS.get(limits, "any") if value > 0 else "any"
                yield PriorNumber(
                    prior.subject.text, call.family, role, value, kind, statement, node
                )
            else:
                kind, words = "positive" if value > 0 else "any", f"{node.text} in {argument.text}"
                yield PriorNumber(
                    prior.subject.text, call.family, words, value, kind, statement, node
                )


def _of_formula(fit: FitRecord) -> Iterator[PriorNumber]:
    """Yield the numbers of a formula's priors, whether its program or its data hold them."""
    program, values = fit.model.program, fit.data.values
    in_program = {prior.name: prior for prior in factors_of(graph_of(program)).priors}
    for statement, (result, text) in enumerate(fit.priors.items()):
        variable, is_element, _ = result.partition("[")
        if not is_element:
            names = (result, f"{result}_centred", f"L_{result.removeprefix('corr_')}")
            for prior in [in_program[name] for name in names if name in in_program][:1]:
                numbers = _in_statement(program, prior, statement)
                yield from (replace(number, subject=result) for number in numbers)
            continue
        row = [name for name in fit.priors if name.startswith(f"{variable}[")].index(result)
        family = text.partition("(")[0]
        for at, role in enumerate(ARGUMENTS[family]):
            table, column = f"{variable}_prior", f"{variable}_prior_{role}"
            name, index = (table, (row, at)) if table in values else (column, (row,))
            kind: Kind = "any" if role in ("mean", "location") else "positive"
            if name in values:
                value = float(values[name][index])
                yield PriorNumber(result, family, role, value, kind, statement, entry=(name, index))


def with_numbers(
    fit: FitRecord, changes: Mapping[PriorNumber, float]
) -> tuple[CheckedModel, BoundData]:
    """Return the fit's model and data with these numbers changed."""
    program, values = fit.model.program, dict(fit.data.values)
    edits = Edits(program.tokens)
    for number, value in changes.items():
        if number.entry:
            name, index = number.entry
            values[name] = np.array(values[name], float)
            values[name][index] = value
        elif number.node:
            edits.replace_span(number.node.span, _as_stan(value, number.node, program))
    model = fit.model
    if any(number.node for number in changes):
        model = edited_model(edits.whole_text(), model.threads, program.first_line, check=False)
    return model, replace(fit.data, values=values)


def _as_stan(value: float, node: Expression, program: Program) -> str:
    """Write a number so that it can take the place of `node` in the program."""
    text = f"{value + 0.0:.6g}"
    if text.lstrip("-").isdigit() and not any(isinstance(part, IntLiteral) for part in node.walk()):
        text += ".0"  # Or a division might become one of integers.
    is_alone = program.tokens[node.span.stop].text in (",", ")", "]", "}")
    return text if is_alone or value >= 0 else f"({text})"


def priors_in_words(
    numbers: Sequence[PriorNumber], changes: Mapping[PriorNumber, float]
) -> dict[str, str]:
    """Return each changed prior of a formula, as `priors=` takes it."""
    words = {}
    for changed in changes:
        arguments = [changes.get(e, e.value) for e in numbers if e.statement == changed.statement]
        family = "lkj" if changed.family.startswith("lkj") else changed.family
        words[changed.subject] = str(FormulaPrior(family, tuple(arguments)))
    return words
