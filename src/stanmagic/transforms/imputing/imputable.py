"""Decides whether a variable's missing values can be imputed exactly, and in which way."""

from dataclasses import dataclass
from functools import lru_cache

from stanmagic.analysis import flow, priors
from stanmagic.analysis.densities import is_density
from stanmagic.analysis.factors import Factors, Likelihood, Outcome, PlainLikelihood, factors_of
from stanmagic.analysis.graph import Graph, graph_of
from stanmagic.analysis.log_lik import LOG_LIK_NAME
from stanmagic.analysis.row_dependence import RowKind
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.errors import DataError
from stanmagic.lang import BlockName, Expression, Location, Program, Statement, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.edits import extent
from stanmagic.lang.expressions import Name
from stanmagic.lang.statements import PLAIN_TYPES, Tilde
from stanmagic.transforms.replay import readable_replay
from stanmagic.transforms.replay_outputs import Quantity

DENSITY_BLOCKS: tuple[BlockName, ...] = ("transformed data", "transformed parameters", "model")
_IN_THE_DATAFRAME = (
    "Work it out in the dataframe, from the values that are there, and pass it as data."
)


@dataclass(frozen=True)
class Gaps:
    """A variable with missing values, and the names that the rewritten program has for them."""

    name: str
    is_predicted: bool  # It is an outcome that nothing else reads, so they are drawn after the fit.
    imputed: str  # The variable that holds them.
    count: str  # This and the next two are data. The arrays have the variable's shape.
    slots: str  # Each missing value's place in `imputed`, and 0 for an observed one.
    is_missing: str
    # Each variable that is computed again with the gaps filled, and its name then.
    filled: tuple[tuple[str, str], ...]


class CannotImpute(DataError):
    """The reason why imputing would not be exact, with the program's line."""


def _refusal(program: Program, reason: str, location: Location, advice: str) -> CannotImpute:
    return CannotImpute(f"{reason} ({location}):\n{program.excerpt(location)}\n{advice}".rstrip())


@lru_cache(maxsize=64)
def gaps_for(program: Program, name: str) -> Gaps:
    """Return how a data variable is imputed, or raise CannotImpute."""
    graph = graph_of(program)
    factors = factors_of(graph)
    outcome = _outcome_of(factors, name)
    affected = flow.downstream([name], graph.steps(*DENSITY_BLOCKS), by_value=True)
    reader = _other_reader(factors, outcome, name, affected)
    if reader is None:
        _require_predictable(factors, outcome)
    else:
        _require_estimable(factors, outcome, name, affected, reader)
    everywhere = flow.downstream(
        [name], graph.steps(*DENSITY_BLOCKS, "generated quantities"), by_value=True
    )
    again = [d.name for d in program.declared("transformed data") if d.name in affected and reader]
    # The program's own log-likelihood would count the imputed values as observations.
    own = [d.name for d in program.declarations if LOG_LIK_NAME.match(d.name)]
    filled = [(n, graph.unused_name(f"{n}_filled")) for n in (name, *again)]
    filled += [(n, graph.unused_name(f"filled_{n}")) for n in own if n in everywhere]
    names = (f"{name}_imputed", f"{name}_n_missing", f"{name}_slot", f"{name}_is_missing")
    imputed, count, slots, is_missing = map(graph.unused_name, names)
    return Gaps(name, reader is None, imputed, count, slots, is_missing, tuple(filled))


def _outcome_of(factors: Factors, name: str) -> Outcome:
    graph, program = factors.graph, factors.graph.program
    declared = next(variable for variable in program.declared("data") if variable.name == name)
    if (obstacle := factors.obstacle()) and obstacle.location:
        raise _refusal(program, obstacle.reason, obstacle.location, obstacle.advice)
    if declared.type.base not in ("int", *PLAIN_TYPES) or not declared.type.shape:
        reason = f"Only numbers in a plain array, vector or matrix are imputed, unlike {name}"
        raise _refusal(program, reason, declared.location, "")
    for outcome in factors.outcomes:
        if name in (outcome.name, outcome.source):
            return outcome
    place = _first_use(graph, name) or declared.location
    if declared.type.scalar == "int":
        raise _integer_error(program, name, place)
    advice = (
        f"To impute it, add one to the model block, such as {name} ~ normal(mu_{name}, sd_{name}); "
        "with those two as parameters that have priors."
    )
    raise _refusal(program, f"The model reads {name}, and gives it no distribution", place, advice)


def _integer_error(program: Program, name: str, place: Location) -> CannotImpute:
    reason = f"{name} is an integer that the model reads, and Stan cannot sample integers"
    advice = "Leave those rows out, or sum over its possible values in the model block."
    return _refusal(program, reason, place, advice)


def _first_use(graph: Graph, name: str) -> Location | None:
    statements = walk(graph.statements(*DENSITY_BLOCKS))
    uses = (s for s in statements if any(name in flow.value_names(e) for e in s.expressions))
    return next((statement.location for statement in uses), None)


def _other_reader(
    factors: Factors, outcome: Outcome, name: str, affected: set[str]
) -> Location | None:
    """Return where the variable's values are used, other than to give them their distribution."""
    graph = factors.graph
    # The other values of a multivariate observation depend on the one that is missing.
    for likelihood in (term for term in outcome.likelihoods if term.joint_axes):
        return likelihood.statement.location
    for step in graph.steps("transformed data", "transformed parameters"):
        if step.target in affected - {outcome.name}:
            return step.statement.location
    roots = [node for prior in factors.priors for node in priors.read_by(prior)]
    roots += [constant.value for constant in factors.jacobians]
    roots += [step.operand for step in outcome.steps if step.operand]
    roots += [node for d in graph.program.declarations for node in d.type.expressions()]
    for other in factors.outcomes:
        for likelihood in other.likelihoods:
            guards = flow.guards(likelihood.around) if other is not outcome else []
            roots += [*likelihood.inputs, *guards, *filter(None, [likelihood.weight])]
    if outcome.name != name:  # Generated quantities get only the data's own gaps filled.
        later = walk(graph.statements("generated quantities"))
        roots += [e for s in later for e in s.expressions if outcome.name in e.names()]
    used = (node for root in roots if flow.value_names(root) & affected for node in root.walk())
    nodes = (node for node in used if isinstance(node, Name) and node.value in affected)
    return next(
        (node.location or outcome.likelihoods[0].statement.location for node in nodes), None
    )


def _is_plain(likelihood: Likelihood) -> bool:
    """Return whether it is one distribution of the values themselves, in a statement of its own."""
    if not isinstance(likelihood, PlainLikelihood) or likelihood.joint_axes > 1:
        return False
    is_alone = isinstance(likelihood.statement, Tilde) or is_density(
        likelihood.statement.expressions[0]
    )
    is_split = len(likelihood.place.sizes) - likelihood.joint_axes <= 1
    return (
        is_alone
        and is_split
        and not (likelihood.shift or likelihood.steps or likelihood.normaliser)
    )


def _require_predictable(factors: Factors, outcome: Outcome) -> None:
    program, key = factors.graph.program, (outcome.name, Quantity.REPLICATE)
    lacking = readable_replay(factors, [key]).lacking.get(key)
    for likelihood in outcome.likelihoods:
        if lacking or (likelihood.place.sizes and not _is_plain(likelihood)):
            reason = f"No way is known to draw single values of {outcome.name} from this statement"
            advice = "Write it for one observation at a time, in a loop, or leave those rows out."
            raise _refusal(program, reason, (lacking or likelihood).statement.location, advice)
        _require_own_statements(factors, outcome, likelihood)
    if outcome.name != outcome.source:
        _require_row_wise(factors.graph, outcome.source, {outcome.name})


def statements_of(likelihood: Likelihood) -> list[Statement]:
    """Return the statements that add a likelihood: its own, and any that truncates it."""
    later = likelihood.normaliser if isinstance(likelihood, PlainLikelihood) else None
    is_apart = later is not None and later is not likelihood.statement
    return [likelihood.statement, *([later] if later and is_apart else [])]


def _require_own_statements(factors: Factors, outcome: Outcome, likelihood: Likelihood) -> None:
    """Raise unless skipping the likelihood's statements would skip nothing else."""
    program, own = factors.graph.program, statements_of(likelihood)
    start, stop = own[0].span.start, extent(program.tokens, own[-1]).stop
    others = [f.statement for f in factors.every if not any(f is o for o in outcome.likelihoods)]
    others = [statement for statement in others if start <= statement.span.start < stop]
    if own[1:] and extent(program.tokens, own[0]).stop != own[1].span.start:
        others.append(own[1])
    for statement in others:
        reason = f"A missing {outcome.name} would leave out another term that is added here"
        advice = (
            f"Give {outcome.name} a statement of its own, with any truncation in it: "
            f"{outcome.name}[n] ~ normal(mu, sigma) T[0, ];"
        )
        raise _refusal(program, reason, statement.location, advice)


def _require_estimable(
    factors: Factors, outcome: Outcome, name: str, affected: set[str], reader: Location
) -> None:
    graph, program = factors.graph, factors.graph.program
    declared = graph.symbols[name].type
    assert declared
    if declared.scalar == "int":
        raise _integer_error(program, name, reader)
    _require_row_wise(graph, name, affected & graph.declared("transformed data"))
    settings = [node for prior in factors.priors for node in priors.read_by(prior)]
    settings += [node for d in program.declarations for node in d.type.expressions()]
    for node in (node for node in settings if flow.value_names(node) & affected):
        reason = f"A prior or a bound is worked out from {name}, and would move with its gaps"
        raise _refusal(program, reason, node.location or reader, _IN_THE_DATAFRAME)
    for other in (other for other in factors.outcomes if other.name in affected):
        for term in other.likelihoods:
            if other.name != name or not _is_plain(term):
                reason = f"{name} is read elsewhere, and has no plain distribution of its own here"
                advice = (
                    f"Write it as {name} ~ normal(...), or with another distribution. For a log, "
                    f"use lognormal, or give the log as the data: {name}=np.log({name})."
                )
                raise _refusal(program, reason, term.statement.location, advice)
    for bound in (b for b in (declared.lower, declared.upper) if b and not graph.is_scalar(b)):
        reason = f"Each value of {name} has a bound of its own"
        raise _refusal(program, reason, bound.location or reader, "Give them all one bound.")


def _require_row_wise(graph: Graph, name: str, results: set[str]) -> None:
    """Raise unless transformed data computes each of these from its own row of the variable."""
    declared = graph.symbols[name].type
    assert declared
    rows = RowAnalysis(graph, declared.shape[0].value).follow("transformed data")
    for step in (step for step in graph.steps("transformed data") if step.target in results):
        target = graph.symbols[step.target].type
        is_summary = any(_sums_up(call, {name, *results}) for call in step.value.calls())
        if is_summary or rows.of(step.target).kind is not RowKind.ROWS:
            reason = f"{step.target} is worked out from several values of {name}, which has gaps"
            raise _refusal(graph.program, reason, step.statement.location, _IN_THE_DATAFRAME)
        if target and target.scalar == "int" and declared.scalar != "int":
            raise _integer_error(graph.program, step.target, step.statement.location)


def _sums_up(call: Expression, names: set[str]) -> bool:
    return built_in(call.value).is_summary and any(
        isinstance(part, Name) and part.value in names for part in call.parts[:1]
    )
