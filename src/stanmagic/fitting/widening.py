"""Makes priors wider by changing numbers that the built model reads as data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.whole_variables import only_value
from stanmagic.arrays import Floats
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import StatedPrior, values_by_element
from stanmagic.engine import Compiled
from stanmagic.lang import Expression, Location, Program, read_program
from stanmagic.lang.distributions import distribution
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import Binary, indexed_variable, literal_value
from stanmagic.lang.statements import Tilde
from stanmagic.stats.prior_families import PRIOR_FAMILIES


def multipliers(prior: StatedPrior, times: Floats) -> dict[int, Floats]:
    """Return what to multiply arguments by, by their place, for a prior `times` as wide.

    It is empty for a family that cannot be widened.
    """
    if prior.source.distribution and (power := prior.source.distribution.traits.matrix_power):
        return {1: times.astype(float) ** power}
    if widening := PRIOR_FAMILIES[prior.family].widening:
        with np.errstate(all="ignore"):
            return widening(times, *prior.arguments)
    scale = distribution(prior.family).scale
    return {} if scale is None else {scale: times}


def can_widen(prior: StatedPrior) -> bool:
    """Return whether the prior's family has a wider member."""
    return bool(_widened_arguments(prior))


def _widened_arguments(prior: StatedPrior) -> list[int]:
    """Return the positions of the arguments that change when the prior is widened."""
    return list(multipliers(prior, np.ones(len(prior.positions))))


@dataclass(frozen=True, eq=False)
class Widener:
    """The means to widen priors with no new build, by changing hidden numbers or data.

    Each argument that has to change needs a number or a datum that it is proportional to.
    """

    samples: Samples  # With the program that `compiled` was built from.
    compiled: Compiled

    def can_widen_in_build(self, prior: StatedPrior) -> bool:
        """Return whether this build can widen the prior."""
        return prior.family != "std_normal" and all(
            self.factor(prior, at) for at in _widened_arguments(prior)
        )

    def widened(self, times: Mapping[StatedPrior, Floats]) -> tuple[Compiled, dict[str, Any]]:
        """Return the build and the data that make each prior so many `times` as wide.

        Elements that share a number widen together.
        """
        assert self.samples.data is not None
        text, data = self.compiled.text, self.samples.data.values
        hidden, values = dict(text.hidden_data), dict(data)
        for prior, ratios in times.items():
            chosen = ratios > 1
            for place, by in multipliers(prior, ratios).items():
                node = self.factor(prior, place)
                assert node is not None
                by = by[chosen]
                if literal_value(node) is not None:
                    largest = by[np.abs(np.log(by)).argmax()]
                    hidden |= {n: text.hidden_data[n] * largest for n in self._hidden_names(node)}
                    continue
                name = indexed_variable(node)
                old, new = np.array(data[name], float), np.array(values[name], float)
                numbered = np.arange(old.size).reshape(old.shape)
                read = values_by_element(self.samples, prior, node, {name: numbered})[chosen]
                order = np.argsort(np.abs(np.log(by)))  # Where elements share one, the last wins.
                at = read.astype(int)[order]
                new.flat[at] = old.flat[at] * by[order]
                values[name] = new if new.ndim else new.item()
        return self.compiled.with_hidden_data(hidden), values

    def factor(self, prior: StatedPrior, place: int) -> Expression | None:
        """Return the part of an argument to change, or None if it has none."""
        assert prior.source.distribution is not None
        factors = self._factors(prior.source.distribution.arguments[place])
        if prior.source.distribution.traits.matrix_power:  # The whole matrix has to grow together.
            argument = prior.source.distribution.arguments[place]
            return next((e for e in factors if e in argument.parts and literal_value(e)), None)
        return next(factors, None)

    def _factors(self, node: Expression) -> Iterator[Expression]:
        graph = graph_of(self.compiled.program)
        name = indexed_variable(node)
        if literal_value(node) is not None:
            yield from [node] if self._hidden_names(node) else []
        elif isinstance(node, Binary) and node.value in ("*", ".*", "/", "./"):
            for part in node.parts if "*" in node.value else node.parts[:1]:
                yield from self._factors(part)
        elif name in graph.declared("data", "transformed data") and self._is_only_in_priors(name):
            declared = graph.symbols[name].type
            if name in graph.declared("data"):
                yield from [node] if declared and declared.scalar == "real" else []
            elif value := only_value(graph, name):
                yield from (
                    part for part in self._factors(value) if literal_value(part) is not None
                )

    def _hidden_names(self, node: Expression) -> list[str]:
        """Return the hidden data that stand for a number in the program."""
        text = self.compiled.text
        value, places = literal_value(node), {part.location for part in node.walk()}
        return [
            name
            for name, location in text.number_locations.items()
            if text.hidden_data[name] == value and location in places
        ]

    def _is_only_in_priors(self, name: str) -> bool:
        program = self.compiled.program
        calls = [
            prior.distribution
            for prior in factors_of(graph_of(program)).priors
            if prior.distribution
        ]
        nodes = (node for call in calls for argument in call.arguments for node in argument.walk())
        uses: Counter[Location | None] = Counter(n.location for n in nodes if n.value == name)
        return sum(token.text == name for token in program.tokens) == len(uses) + 1


def with_adjustable_priors(widener: Widener, priors: Sequence[StatedPrior]) -> Program:
    """Return the same model with a number in each of these priors. It needs a build of its own."""
    program = widener.compiled.program
    edits = Edits(program.tokens)
    for prior in priors:
        call, source = prior.source.distribution, prior.source
        assert call is not None and source.subject is not None
        if prior.family != "std_normal":
            for place in (at for at in _widened_arguments(prior) if not widener.factor(prior, at)):
                edits.wrap(call.arguments[place].span, "1.0 * (", ")")
        elif isinstance(source.statement, Tilde):
            span = source.statement.span
            after = range(source.subject.span.stop, span.stop)
            at = next(at for at in after if program.tokens[at].text == "std_normal")
            edits.replace(at, "normal")
            edits.append(at + 1, "0, 1")
        else:
            opening, after_subject = source.subject.span.start - 1, source.subject.span.stop
            edits.replace(opening - 1, program.tokens[opening - 1].text.removeprefix("std_"))
            has_bar = program.tokens[after_subject].text == "|"
            edits.replace(after_subject, "| 0, 1" if has_bar else "| 0, 1)")
    return read_program(edits.whole_text(), first_line=program.first_line)
