"""Makes priors wider by changing numbers that the built model reads as data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.distributions import distribution
from stanmagic.analysis.factors import factors_of
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import POWER_OF_SCALE, StatedPrior, values_by_element
from stanmagic.engine import Compiled
from stanmagic.lang import Expression, Location, Program, read_program
from stanmagic.lang.edits import Edits
from stanmagic.stats.convergence import Floats
from stanmagic.transforms.rewrites.editing import literal, only_value

_FLATTEST_SHAPE = 0.1  # Of an inverse gamma.


def multipliers(prior: StatedPrior, times: Floats) -> dict[int, Floats]:
    """Return what to multiply arguments by, by their place, for a prior `times` as wide.

    It is empty for a family that cannot be widened.
    """
    first = prior.arguments[0] if prior.arguments else np.ones(len(prior.positions))
    with np.errstate(all="ignore"):
        to_one = np.minimum(1, 1 / first)
    if prior.source.law and (power := POWER_OF_SCALE.get(prior.source.law.family)):
        return {1: times.astype(float) ** power}
    match prior.family:
        case "std_normal":
            return {1: times}
        case "exponential":
            return {0: 1 / times}
        case "lognormal":
            return {1: 1 + np.log(times) / prior.arguments[1]}
        case "gamma":
            return {0: to_one, 1: to_one / times}
        case "weibull":
            return {0: to_one, 1: times}
        case "inv_gamma":
            flatter = np.minimum(1, _FLATTEST_SHAPE / first)
            return {0: flatter, 1: flatter / times}
        case "beta" if (np.array(prior.arguments) > 1).any():
            return {at: np.minimum(1, 1 / shape) for at, shape in enumerate(prior.arguments)}
        case "beta_proportion":
            return {0: 0.5 / first, 1: 2 / prior.arguments[1]}
    scale = distribution(prior.family).scale
    return {} if scale is None else {scale: times}


def can_widen(prior: StatedPrior) -> bool:
    """Return whether the prior's family has a wider member."""
    return bool(_places(prior))


def _places(prior: StatedPrior) -> list[int]:
    return list(multipliers(prior, np.ones(len(prior.positions))))


@dataclass(frozen=True, eq=False)
class Widener:
    """Finds, in each argument, a number or a datum that the argument is proportional to."""

    samples: Samples  # With the program that `compiled` was built from.
    compiled: Compiled

    def reaches(self, prior: StatedPrior) -> bool:
        """Return whether this build can widen the prior."""
        return prior.family != "std_normal" and all(self.factor(prior, at) for at in _places(prior))

    def widened(self, times: Mapping[StatedPrior, Floats]) -> tuple[Compiled, dict[str, Any]]:
        """Return the build and the data. Elements that share a number widen together."""
        assert self.samples.data is not None
        text, data = self.compiled.text, self.samples.data.values
        hidden, values = dict(text.hidden_data), dict(data)
        for prior, each in times.items():
            chosen = each > 1
            for place, by in multipliers(prior, each).items():
                node = self.factor(prior, place)
                assert node is not None
                by = by[chosen]
                if literal(node) is not None:
                    boldest = by[np.abs(np.log(by)).argmax()]
                    hidden |= {n: text.hidden_data[n] * boldest for n in self._hidden(node)}
                    continue
                name = _variable(node)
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
        assert prior.source.law is not None
        factors = self._factors(prior.source.law.arguments[place])
        if prior.source.law.family in POWER_OF_SCALE:  # The whole matrix has to grow together.
            argument = prior.source.law.arguments[place]
            return next((e for e in factors if e in argument.parts and literal(e)), None)
        return next(factors, None)

    def _factors(self, node: Expression) -> Iterator[Expression]:
        graph = graph_of(self.compiled.program)
        name = _variable(node)
        if literal(node) is not None:
            yield from [node] if self._hidden(node) else []
        elif node.kind == "binary" and node.value in ("*", ".*", "/", "./"):
            for part in node.parts if "*" in node.value else node.parts[:1]:
                yield from self._factors(part)
        elif name in graph.declared("data", "transformed data") and self._is_only_in_priors(name):
            declared = graph.symbols[name].type
            if name in graph.declared("data"):
                yield from [node] if declared and declared.scalar == "real" else []
            elif value := only_value(graph, name):
                yield from (part for part in self._factors(value) if literal(part) is not None)

    def _hidden(self, node: Expression) -> list[str]:
        """Return the hidden data that stand for a number in the program."""
        text = self.compiled.text
        lines = enumerate(text.text.splitlines(), 1)
        value, places = literal(node), {part.location for part in node.walk()}
        return [
            word
            for line, word in lines
            if text.hidden_data.get(word) == value and text.locate(line) in places
        ]

    def _is_only_in_priors(self, name: str) -> bool:
        program = self.compiled.program
        laws = [prior.law for prior in factors_of(graph_of(program)).priors if prior.law]
        nodes = (node for law in laws for argument in law.arguments for node in argument.walk())
        uses: Counter[Location | None] = Counter(n.location for n in nodes if n.value == name)
        return sum(token.text == name for token in program.tokens) == len(uses) + 1


def _variable(node: Expression) -> str:
    while node.kind == "index":
        node = node.parts[0]
    return node.value if node.kind == "name" else ""


def with_adjustable_priors(widener: Widener, priors: Sequence[StatedPrior]) -> Program:
    """Return the same model with a number in each of these priors. It needs a build of its own."""
    program = widener.compiled.program
    edits = Edits(program.tokens)
    for prior in priors:
        law, source = prior.source.law, prior.source
        assert law is not None and source.subject is not None
        if prior.family != "std_normal":
            for place in (at for at in _places(prior) if not widener.factor(prior, at)):
                edits.wrap(law.arguments[place].span, "1.0 * (", ")")
        elif source.statement.kind == "tilde":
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
