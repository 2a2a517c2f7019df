"""The numbers in a fit's priors, and the same model with others in their place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Prior, factors_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.data.formula_record import FormulaRecord, PriorChoice
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.formula.prior_choices import ANY_NUMBER, ARGUMENTS, has_valid_numbers
from stanmagic.lang import Expression, Program, read_program
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import IntLiteral, literal_value
from stanmagic.lang.statements import nodes_in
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
    if formula := fit.data.encoder.formula:
        return list(_of_formula(program, formula))
    priors = factors_of(graph_of(program)).stated_priors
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


def _of_formula(program: Program, formula: FormulaRecord) -> Iterator[PriorNumber]:
    """Yield the numbers of a formula's priors, whether its program or its data hold them."""
    in_program = {prior.name: prior for prior in factors_of(graph_of(program)).priors}
    for statement, own in enumerate(formula.priors):
        family, roles = own.prior.distribution, ARGUMENTS[own.prior.distribution]
        nodes: Sequence[Expression | None] = [None] * len(own.entries)
        if not own.entries and own.subject in in_program:
            nodes = [n.node for n in _in_statement(program, in_program[own.subject], statement)]
        entries = own.entries or [None] * len(nodes)
        for role, value, node, entry in zip(
            roles, own.prior.arguments, nodes, entries, strict=False
        ):
            kind: Kind = "any" if role in ANY_NUMBER else "positive"
            yield PriorNumber(own.result, family, role, value, kind, statement, node, entry)


def with_numbers(
    fit: FitRecord, changes: Mapping[PriorNumber, float]
) -> tuple[CheckedModel, BoundData]:
    """Return the fit's model and data with these numbers changed."""
    program, values = fit.model.program, dict(fit.data.values)
    if program.as_sampled:  # The numbers were read from a form of ours, at the user's own places.
        program = read_program(
            program.source, first_line=program.first_line, included=program.included
        )
    numbers = (node for node in nodes_in(program.blocks) if literal_value(node) is not None)
    nodes = {(node.location, node): node for node in numbers}
    edits = Edits(program.tokens)
    for number, value in changes.items():
        if number.entry:
            name, index = number.entry
            values[name] = np.array(values[name], float)
            values[name][index] = value
        elif number.node:
            node = nodes.get((number.node.location, number.node))
            if node is None:
                raise StanError(f"The {number.role} for {number.subject} has to be edited by hand.")
            edits.replace_span(node.span, _as_stan(value, node, program))
    model, encoder = fit.model, fit.data.encoder
    priors = changed_priors(prior_numbers(fit), changes) if encoder.formula else {}
    if model.regression:  # Written afresh, as a uniform prior's numbers are its bounds too.
        model = CheckedModel.of_regression(model.regression.with_single_priors(priors))
    elif any(number.node for number in changes):
        model = edited_model(edits.whole_text(), model.threads, program.first_line, check=False)
    if encoder.formula:
        encoder = replace(encoder, formula=encoder.formula.with_priors(priors))
    return model.for_data(fit.data), replace(fit.data, values=values, encoder=encoder)


def _as_stan(value: float, node: Expression, program: Program) -> str:
    """Write a number so that it can take the place of `node` in the program."""
    text = f"{value + 0.0:.6g}"
    if text.lstrip("-").isdigit() and not any(isinstance(part, IntLiteral) for part in node.walk()):
        text += ".0"  # Or a division might become one of integers.
    is_alone = program.tokens[node.span.stop].text in (",", ")", "]", "}")
    return text if is_alone or value >= 0 else f"({text})"


def changed_priors(
    numbers: Sequence[PriorNumber], changes: Mapping[PriorNumber, float]
) -> dict[str, PriorChoice]:
    """Return each changed prior of a formula, by result."""
    priors = {}
    for changed in changes:
        arguments = [changes.get(e, e.value) for e in numbers if e.statement == changed.statement]
        priors[changed.subject] = prior = PriorChoice(changed.family, tuple(arguments))
        if not has_valid_numbers(prior):
            raise StanError(f"{prior} is no prior for {changed.subject}. Check its numbers' order.")
    return priors
