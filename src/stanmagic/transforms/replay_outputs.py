"""Where a replay puts its results: behind a switch in the build, or in variables to read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from stanmagic.analysis.factors import Factors, Outcome, Prior
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.lang import Declaration
from stanmagic.lang.expressions import IntLiteral
from stanmagic.lang.printing import array_of, subscript, to_operand, to_stan
from stanmagic.transforms.stan_writer import StanWriter


class Quantity(IntEnum):
    """The values of the hidden switch, which is 0 while sampling."""

    LOG_LIK = 1
    REPLICATE = 2
    MEAN = 3
    LAST_VALUE = 4  # At which an integer's probabilities have added up to 1. It rejects if none.
    LOG_PRIOR = 5
    CHECK = 6  # The log-likelihood and the log prior, and what is needed to check them.
    BY_ROW = 7  # The transformed parameters that go by row, which Stan does not hand back.


class Layer(IntEnum):
    """What the density check gets for each element of an outcome, after its log-likelihood."""

    USE = 1  # The number of its likelihood, from 1. Negative if it has several, and NaN if none.
    VALUE = 2  # The value that has the density, or where it is censored.
    WEIGHT = 3


SWITCH = "stanmagic_derive"
BLOCK = "stanmagic_block"  # Means are added up over this many rows at a time. It is usually 1.
FIRST = "stanmagic_first"  # The lowest value of an integer that declares no bound: 0 or 1.
TOTALS = "stanmagic_totals"
_TOTAL_MASS = "Over all the values of one observation, the probabilities add up to "
_ENDINGS = {Quantity.LOG_LIK: "log_lik", Quantity.REPLICATE: "rep", Quantity.MEAN: "mean"}


@dataclass(frozen=True)
class PriorSlot:
    """The total that holds the log prior of one variable.

    A variable may have two: a random walk's start is a belief, and its steps are a group level.
    """

    variable: str
    is_group_level: bool


@dataclass(frozen=True)
class JacobianSlot:
    """The total that holds the log Jacobian which the program adds for a transformed outcome."""

    outcome: str


@dataclass(frozen=True)
class OperandSlot:
    """The total that holds the number in one step of an outcome's transform, as in `y / 10`."""

    outcome: str
    step: int


Slot = PriorSlot | JacobianSlot | OperandSlot


@lru_cache(maxsize=1024)
def prior_slot(factors: Factors, prior: Prior) -> PriorSlot:
    return PriorSlot(prior.name, is_group_level(factors, prior))


def total_slots(factors: Factors) -> list[Slot]:
    """Return what each element of the TOTALS array holds, in order."""
    return [
        *dict.fromkeys(prior_slot(factors, prior) for prior in factors.priors),
        *dict.fromkeys(JacobianSlot(factor.outcome) for factor in factors.jacobians),
        *(
            OperandSlot(outcome.name, at)
            for outcome in factors.outcomes
            for at, step in enumerate(outcome.steps)
            if step.operand
        ),
    ]


def reject_total_mass(mass: str) -> str:
    """Return Stan that rejects a draw whose probabilities add up to `mass`, and not to 1."""
    return f'reject("{_TOTAL_MASS}", {mass});'


def read_total_mass(reason: str) -> float | None:
    """Return the number in a message from `reject_total_mass`, or None for any other message.

    A rejected draw has no output, so the message is the only way for the number to reach us.
    """
    return float(reason.removeprefix(_TOTAL_MASS)) if reason.startswith(_TOTAL_MASS) else None


def by_row(factors: Factors) -> list[Declaration]:
    """Return the transformed parameters that are as long as an outcome, and have plain sizes."""
    graph = factors.graph
    data, rows = (
        graph.declared("data"),
        {size for outcome in factors.outcomes for size in outcome.shape[:1]},
    )
    return [
        variable
        for variable in graph.program.declared("transformed parameters")
        if variable.type.scalar == "real" and rows & set(variable.type.shape[:1])
        if all(isinstance(size, IntLiteral) or size.value in data for size in variable.type.shape)
    ]


def leading_axes(outcome: Outcome) -> int:
    """Return how many axes tell the observations apart: one, if each row of a matrix is one."""
    rank = len(outcome.shape)

    def leading(joint: int, indexes: Sequence[str]) -> int:
        is_rows = list(indexes[rank - joint :]) == ["$joint"] * joint
        return rank - joint if is_rows else rank

    return max(
        leading(
            f.joint_axes,
            f.place.at(*["$"] * (len(f.place.sizes) - f.joint_axes), *["$joint"] * f.joint_axes),
        )
        for f in outcome.likelihoods
    )


class Outputs:
    """The hidden replay's results: one array for each outcome, whatever the quantity.

    They share it because every variable that Stan writes adds to the build's time.
    """

    is_hidden = True

    def __init__(self, out: StanWriter, factors: Factors) -> None:
        self._out, self._factors = out, factors
        self.switch, self.block = out.name(SWITCH), out.name(BLOCK)
        self.first = out.name(FIRST)

    @property
    def lowest(self) -> str:
        """Where counting starts for an integer that declares no bound."""
        return self.first if self.is_hidden else "0"

    def if_due(self, outcome: Outcome, indexes: Sequence[str]) -> str | None:
        """Return the header of any `if` around all that is written for one observation."""
        return None

    def variable(self, outcome: Outcome, quantity: Quantity) -> str:
        return self._out.name(f"stanmagic_derived_{outcome.name}")

    def wants(self, outcome: Outcome, quantity: Quantity) -> bool:
        return True

    def when(self, *quantities: Quantity) -> str | None:
        """Return the header of the `if` that the lines for these quantities go in."""
        return (
            f"if ({' || '.join(f'{self.switch} == {quantity.value}' for quantity in quantities)})"
        )

    def slot(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], layer: int = 0
    ) -> str:
        return f"{self.variable(outcome, quantity)}[{', '.join([str(layer + 1), *indexes])}]"

    def declare(self) -> None:
        switch = self.switch
        for outcome in self._factors.outcomes:
            most = max(Layer) + 1 if outcome.is_weighted else Layer.WEIGHT.value
            has_one = f"0 < {switch} && {switch} <= {Quantity.LAST_VALUE.value}"
            layers = f"{switch} == {Quantity.CHECK.value} ? {most} : {has_one}"
            # While sampling, no size of the user's is even computed.
            sizes = [f"{switch} ? {to_operand(size)} : 0" for size in outcome.shape]
            if len(sizes) == 1:
                sizes = [f"{switch} ? {to_operand(outcome.shape[0])} %/% {self.block} : 0"]
            name = self.variable(outcome, Quantity.LOG_LIK)
            self._out.declare(f"array[{', '.join([layers, *sizes])}] real {name};")
        count, copied = len(total_slots(self._factors)), by_row(self._factors)
        size = f"{switch} >= {Quantity.LOG_PRIOR.value} ? {count} : 0"
        if copied:
            total = " + ".join(" * ".join(map(to_stan, variable.type.shape)) for variable in copied)
            size = f"{switch} == {Quantity.BY_ROW.value} ? {total} : {size}"
        if count or copied:
            self._out.declare(f"array[{size}] real {self._out.name(TOTALS)};")

    def store(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], value: str
    ) -> None:
        if quantity is Quantity.MEAN and len(indexes) == 1 and self.is_hidden:
            block, row = self.block, f"({indexes[0]}) - 1"
            slot = self.slot(outcome, quantity, [f"({row}) %/% {block} + 1"])
            self._out.add(f"{slot} = ({block} > 1 ? {slot} : 0) + ({value});")
        else:
            self._out.add(f"{self.slot(outcome, quantity, indexes)} = {value};")


class ReadableOutputs(Outputs):
    """A variable for each of `wanted`, as one would write generated quantities by hand."""

    is_hidden = False

    def __init__(
        self, out: StanWriter, factors: Factors, wanted: Collection[tuple[str, Quantity]]
    ) -> None:
        super().__init__(out, factors)
        self._wanted = wanted

    def variable(self, outcome: Outcome, quantity: Quantity) -> str:
        if quantity is not Quantity.LOG_LIK:
            return self._out.name(f"{outcome.name}_{_ENDINGS[quantity]}")
        return self._out.name(
            f"log_lik_{outcome.name}" if self._factors.outcomes[1:] else "log_lik"
        )

    def wants(self, outcome: Outcome, quantity: Quantity) -> bool:
        return (outcome.name, quantity) in self._wanted

    def when(self, *quantities: Quantity) -> str | None:
        return None

    def slot(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], layer: int = 0
    ) -> str:
        return self.variable(outcome, quantity) + subscript(
            indexes[: self._rank(outcome, quantity)]
        )

    def declare(self) -> None:
        for outcome in self._factors.outcomes:
            for quantity in (quantity for quantity in _ENDINGS if self.wants(outcome, quantity)):
                sizes = map(to_stan, outcome.shape[: self._rank(outcome, quantity)])
                self._out.declare(f"{array_of(sizes, 'real')} {self.variable(outcome, quantity)};")

    def _rank(self, outcome: Outcome, quantity: Quantity) -> int:
        is_by_observation = quantity is Quantity.LOG_LIK
        return leading_axes(outcome) if is_by_observation else len(outcome.shape)
