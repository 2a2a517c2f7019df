"""Writes a density one observation at a time, so that some can be treated differently."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stanmagic.analysis.densities import distribution_call, is_for_one
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import Place
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Omitted, Range, Verbatim
from stanmagic.lang.printing import to_stan
from stanmagic.transforms.distribution_code import DistributionCode, hold_distribution
from stanmagic.transforms.normalising.statement_edits import WrittenDensity
from stanmagic.transforms.stan_writer import StanWriter


@dataclass(frozen=True)
class OneObservation:
    """The distribution of the observation that the open loops are at."""

    code: DistributionCode
    indexes: Sequence[str]  # In its variable. A multivariate one has ":" for its own axis.

    def of(self, variable: str) -> str:
        """Return Stan for this observation's place in a variable of the same shape."""
        indexes = list(self.indexes)
        while indexes[-1:] == [":"]:
            indexes.pop()
        return f"{variable}[{', '.join(indexes)}]" if indexes else variable

    def statement(self, subject: str, lower: str | None = None, upper: str | None = None) -> str:
        """Return the ~ statement for a subject, with any other truncation in place of its own."""
        code = self.code
        ends = (lower, upper) if lower or upper else (code.lower, code.upper)
        cut = f" T[{ends[0] or ''}, {ends[1] or ''}]" if any(ends) else ""
        return f"{subject} ~ {code.distribution.family}({', '.join(code.arguments)}){cut};"


@contextmanager
def each_observation(
    out: StanWriter, density: WrittenDensity, place: Place
) -> Iterator[OneObservation]:
    """Loop over the observations in `place`. Raise NotUnderstood if they share one density."""
    stated = distribution_call(out.graph, density.call)
    stated = replace(stated, lower=density.lower, upper=density.upper)
    rank = 0 if stated.is_user_defined else stated.traits.rank
    count = len(place.sizes) - rank
    is_typed = all(out.graph.type_of(node) for node in stated.expressions)
    if rank > 1 or not is_typed or (stated.is_user_defined and count) or count not in (0, 1):
        raise NotUnderstood
    if not count and not is_for_one(out.graph, stated):
        raise NotUnderstood
    code_at: Callable[[Sequence[str]], DistributionCode] = hold_distribution(out, stated, not count)
    with out.each(place.sizes[:count]) as counters:
        whole: list[Expression] = [Range(parts=(Omitted(), Omitted()))] * rank
        indexes = place.indexes([*map(Verbatim, counters), *whole])
        yield OneObservation(code_at(counters), [*map(to_stan, indexes)])


def write_missing_apart(
    out: StanWriter, observation: OneObservation, is_missing: str, missing: str, observed: str
) -> None:
    """Write the distribution for the subject `missing` or else for `observed`."""
    with out.block(f"if ({is_missing})"):
        out.add(observation.statement(missing))
    with out.block(is_else=True):
        out.add(observation.statement(observed))
