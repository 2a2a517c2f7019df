"""The model block again, in generated quantities, where it yields the terms that it adds up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stanmagic.analysis.factors import Constant, Factors, Likelihood, Prior, RowLikelihood
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import BlockName, Program, Statement
from stanmagic.lang.expressions import call
from stanmagic.lang.printing import to_operand, to_stan
from stanmagic.lang.statements import AddToTarget, Tilde
from stanmagic.transforms import distribution_code
from stanmagic.transforms.replay_likelihood import ObservationWriter
from stanmagic.transforms.replay_outputs import (
    TOTALS,
    JacobianSlot,
    OperandSlot,
    Outputs,
    Quantity,
    ReadableOutputs,
    Slot,
    by_row,
    prior_slot,
    total_slots,
)
from stanmagic.transforms.stan_writer import (
    StanWriter,
    assembled,
    with_constants,
    write_statements,
)

Wanted = Collection[tuple[str, Quantity]]  # Each with the name of its outcome.


@dataclass(frozen=True, eq=False)
class Replay:
    """A program with its model block replayed, and the names that were added to it."""

    program: Program  # The user's, with the replay in it.
    text: str  # What was added.
    switch: str  # This and the next three are the names given to SWITCH, BLOCK, FIRST and TOTALS.
    block: str
    first: str
    totals: str
    variables: Mapping[tuple[str, Quantity], str]
    # The quantities that cannot be computed, each with the likelihood that prevents it.
    lacking: Mapping[tuple[str, Quantity], Likelihood]


def hidden_replay(factors: Factors) -> Replay:
    """Return the replay for the build. While its switch is 0, it computes and writes nothing."""
    out = StanWriter(factors.graph)
    return _ReplayWriter(out, factors, Outputs(out, factors)).replay()


def readable_replay(factors: Factors, wanted: Wanted) -> Replay:
    """Return the replay as one would write it by hand, with a variable for each of `wanted`."""
    out = StanWriter(factors.graph)
    return _ReplayWriter(out, factors, ReadableOutputs(out, factors, wanted)).replay()


def write_replay(out: StanWriter, factors: Factors, outputs: Outputs) -> None:
    """Write the model block again, with just the results that `outputs` wants and declares."""
    with out.block():
        write_statements(
            out, factors.graph.statements("model"), _ReplayWriter(out, factors, outputs).write_own
        )


class _ReplayWriter:
    def __init__(self, out: StanWriter, factors: Factors, outputs: Outputs) -> None:
        self._out, self._factors, self._outputs = out, factors, outputs
        self._observations = ObservationWriter(out, factors, outputs)
        self._slots = total_slots(factors)

    def replay(self) -> Replay:
        out, outputs, graph = self._out, self._outputs, self._factors.graph
        outputs.declare()
        with out.block(f"if ({outputs.switch})" if outputs.is_hidden else ""):
            if outputs.is_hidden:
                self._start_totals()
                self._start_means()
                self._copy_by_row()
            write_statements(out, graph.statements("model"), self.write_own)
        data = StanWriter(graph)
        if outputs.is_hidden:
            data.declare(f"int {outputs.switch}, {outputs.block}, {outputs.first};")
        # Ours come first: the model block's locals may share names with the user's quantities.
        added: dict[BlockName, StanWriter] = {
            "functions": out.functions(),
            "data": data,
            "generated quantities": out,
        }
        contents = {block: lines.before_users(block) for block, lines in added.items()}
        # The density stays as it was written, so that the check covers any normal form too.
        if outputs.is_hidden and (sampled := graph.program.as_sampled):
            contents["model"] = sampled.block_tokens("model")
        return Replay(
            program=assembled(graph.program, contents),
            text="\n".join(lines.as_block(name) for name, lines in added.items() if lines),
            switch=outputs.switch,
            block=outputs.block,
            first=outputs.first,
            totals=out.name(TOTALS),
            variables={
                (outcome.name, quantity): outputs.variable(outcome, quantity)
                for outcome in self._factors.outcomes
                for quantity in (Quantity.LOG_LIK, Quantity.REPLICATE, Quantity.MEAN)
            },
            lacking=self._observations.lacking,
        )

    def _total(self, slot: Slot) -> str:
        return f"{self._out.name(TOTALS)}[{self._slots.index(slot) + 1}]"

    def _start_totals(self) -> None:
        out = self._out
        if not self._slots:
            return
        with out.block(self._outputs.when(Quantity.LOG_PRIOR, Quantity.CHECK)):
            n = out.name("n")
            out.add(f"for ({n} in 1:{len(self._slots)}) {out.name(TOTALS)}[{n}] = 0;")
            for outcome in self._factors.outcomes:
                for at, step in enumerate(outcome.steps):
                    if step.operand:
                        total = self._total(OperandSlot(outcome.name, at))
                        out.add(f"{total} = {to_stan(step.operand)};")

    def _start_means(self) -> None:
        out, outputs = self._out, self._outputs
        for outcome in (outcome for outcome in self._factors.outcomes if len(outcome.shape) == 1):
            n, name = out.name("n"), outputs.variable(outcome, Quantity.MEAN)
            count = f"{to_operand(outcome.shape[0])} %/% {outputs.block}"
            out.add(f"if ({outputs.block} > 1) for ({n} in 1:{count}) {name}[1, {n}] = 0;")

    def _copy_by_row(self) -> None:
        out, copied = self._out, by_row(self._factors)
        if not copied:
            return
        with out.block(self._outputs.when(Quantity.BY_ROW)):
            done = out.name("copied")
            out.declare(f"int {done} = 0;")
            for variable in copied:
                with out.each(variable.type.shape) as counters:
                    element = Place(variable.name, variable.type.shape, list).element(*counters)
                    out.add(f"{done} += 1;", f"{out.name(TOTALS)}[{done}] = {element};")

    def write_own(self, statement: Statement) -> bool:
        self._observations.mixtures.write_companions(statement)
        factors = self._factors.of(statement)
        for factor in factors:
            if isinstance(factor, RowLikelihood):
                self._observations.write_pass(factor, self._write_prior)
            elif isinstance(factor, Likelihood):
                self._observations.write(factor)
            elif isinstance(factor, Prior) and self._outputs.is_hidden:
                self._add(prior_slot(self._factors, factor), factor)
            elif isinstance(factor, Constant) and factor.outcome and self._outputs.is_hidden:
                self._add(JacobianSlot(factor.outcome), factor)
        return bool(factors) or isinstance(statement, Tilde | AddToTarget)

    def _write_prior(self, statement: Statement) -> bool:
        return bool(self._factors.of(statement)) and self.write_own(statement)

    def _add(self, slot: Slot, factor: Prior | Constant) -> None:
        out, total = self._out, self._total(slot)
        with out.block(self._outputs.when(Quantity.LOG_PRIOR, Quantity.CHECK)):
            out.add(f"{total} += {to_stan(with_constants(factor.value))};")
            if (
                isinstance(factor, Prior)
                and factor.distribution
                and factor.distribution.is_truncated
            ):
                self._subtract_mass(total, factor)

    def _subtract_mass(self, total: str, prior: Prior) -> None:
        out, stated, subject = self._out, prior.distribution, prior.subject
        assert stated and subject
        place = place_of(out.graph, subject)
        sizes = place.sizes if place else (call("size", subject),)
        sizes = () if out.graph.is_scalar(subject) else sizes
        code_at = distribution_code.hold_distribution(out, stated, is_for_one=not sizes)
        with out.each(sizes) as counters:
            out.add(f"{total} -= {code_at(counters).log_mass()};")
