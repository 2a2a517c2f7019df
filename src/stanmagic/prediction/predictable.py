"""Decides which quantities mean for new rows what they meant for the fitted ones."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from stanmagic.analysis import Graph, flow, graph_of
from stanmagic.analysis.censoring import without_censoring
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.analysis.row_dependence import RowDependence, RowKind
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.analysis.series import series_of
from stanmagic.analysis.term_rows import are_rows_apart
from stanmagic.data import BoundData
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.errors import StanError
from stanmagic.lang import BlockName, Expression, Program, read_program
from stanmagic.lang.printing import to_stan
from stanmagic.transforms.replay import readable_replay
from stanmagic.transforms.replay_outputs import Quantity, by_row
from stanmagic.transforms.training_summaries import TrainingProgram, with_training_summaries

_BLOCKS: tuple[BlockName, ...] = (
    "transformed data",
    "transformed parameters",
    "generated quantities",
)
_LONGEST_CAUSE = 200
_FOR_OTHER_ROWS = (
    "Compute that part as a column or as data, or give the program separate data for the rows to "
    "predict, such as N_new and x_new, that only generated quantities read."
)
_FOR_A_SERIES = (
    "To carry the series forward, use fit.forecast(10). To predict one step ahead of other values, "
    'fit with the earlier value as a column of its own, such as df["y_before"] = df["y"].shift().'
)
Key = tuple[str, Quantity]  # An outcome, and what is derived for it.


@dataclass(frozen=True)
class PredictionPlan:
    """What can be computed for new rows (`own` and `derived`), and why some others cannot."""

    own: set[str]  # The program's generated quantities, and transformed parameters that go by row.
    derived: set[Key]
    why_not: dict[Key | None, StanError]  # Under None, why the program has nothing of its own.
    training: TrainingProgram | None  # Runs in the place of a program that summarises its data.


def plan_prediction(
    program: Program,
    old: BoundData,
    new: BoundData,
    stand_ins: Collection[str],
    derived: Collection[Key] = (),
    with_own: bool = True,
) -> PredictionPlan:
    """Return what can be computed for the `new` data, given a fit to the `old`.

    What is derived is judged as if the user had written it in generated quantities.
    """
    graph, variables = _with_derived(program, derived)
    changed, fixed = _changed_arrays(graph, old, new), fixed_sizes(program, old)
    ragged, one_by_one = old.encoder.ragged, dict(changed)
    if (
        ragged
        and ragged.size in changed
        and are_rows_apart(graph_of(program), ragged.size, ragged.counts)
    ):
        # That is known of the model block alone, and not of the program's generated quantities.
        with_own = False
        del one_by_one[ragged.size]
        if one_by_one.get(ragged.groups) == {ragged.counts}:
            del one_by_one[ragged.groups]
    follow = partial(_row_analyses, changed=one_by_one, fixed=fixed)
    followed = follow(graph)
    has_summaries = any(rows.training_tokens or rows.summaries_after for rows in followed)
    rewritten = cache(lambda: with_training_summaries(program, follow))
    # mean(y) of the fitted rows needs no outcome in the new ones.
    run, run_as = graph, graph_of(program)
    if has_summaries and stand_ins:
        run_as = graph_of(read_program(rewritten().code))
        run, _ = _with_derived(run_as.program, derived)
    # A censored outcome is drawn with no censoring, so its event column makes no difference.
    densities = [name for key, name in variables.items() if key[1] is Quantity.LOG_LIK]
    read = without_censoring(factors_of(run_as), run.steps(*_BLOCKS), densities)
    unknown = flow.downstream(stand_ins, read, by_value=True)
    steps = graph.steps(*_BLOCKS)
    affected = flow.downstream((changed.keys() - fixed.keys()).union(*changed.values()), steps)
    own_outputs = {
        variable.name for variable in program.declared("generated quantities") if with_own
    }
    copied = {
        variable.name for variable in by_row(factors_of(graph_of(program))) if with_own and derived
    }
    wanted = {*own_outputs, *copied, *variables.values()} - unknown
    # One that lacks data is judged too, or we would ask for data that would not help.
    judged = {*wanted, *variables.values()} & affected
    dependences = {name: [rows.of(name) for rows in followed] for name in judged}
    series = {outcome.name for outcome in series_of(factors_of(graph_of(program)))}
    in_series = {name for key, name in variables.items() if key[0] in series}
    mixing = {
        name: _depends_on_other_rows(
            program, name, dependence, bool(series) and name in {*in_series, *own_outputs}
        )
        for name in sorted(dependences, reverse=True)
        for dependence in dependences[name]
        if dependence.kind not in (RowKind.ROWS, RowKind.FIXED)
    }
    sizes = {size for recipe in old.encoder.recipes for size in recipe.sizes[:1]} - set(old.labels)
    own_by_row = {
        variable.name
        for variable in program.declared("generated quantities")
        if any(size.names() & sizes for size in variable.type.shape)
        or any(variable.name in rows.sized for rows in followed)
    }
    if mixed := sorted(own_by_row & own_outputs & mixing.keys()):
        raise mixing[mixed[0]]
    rowwise = (wanted - own_outputs | own_by_row) - mixing.keys()
    needs_training = any(
        dependence.uses_training_summary
        for name in rowwise
        for dependence in dependences.get(name, ())
    )
    # A total of the data might be meant of the fitted rows or of the new ones, so it is left out.
    totals = {
        name
        for name in dependences.keys() & own_outputs - own_by_row
        for dependence in dependences[name]
        if dependence.uses_other_summary
        or (dependence.uses_training_summary and not (needs_training and dependence.is_drawn))
    }
    usable = own_outputs - unknown - totals
    # What no data could change, the fit already has.
    fresh = usable & flow.downstream(set(new.values) - set(old.labels) | flow.drawn(steps), steps)

    def lacking(name: str) -> StanError:
        needed = [
            absent for absent in stand_ins if name in flow.downstream([absent], read, by_value=True)
        ]
        names = ", ".join(sorted(needed or stand_ins))
        return StanError(f"That needs the values of {names}. Add them to the rows.")

    why_not: dict[Key | None, StanError] = {
        key: mixing.get(name) or lacking(name)
        for key, name in variables.items()
        if name not in rowwise
    }
    if own_outputs and not usable:
        why_not[None] = StanError(
            "Every generated quantity sums up the fitted rows, so none has a new value."
            if own_outputs - unknown
            else f"Every generated quantity uses {', '.join(stand_ins)}. Add it to the data."
        )
    if needs_training:
        summaries = {
            n for rows in followed for names in rows.summaries_after.values() for n in names
        }
        _require_fitted_groups(graph, summaries, old, new, changed)
    derivable = variables.keys() - why_not.keys()
    names = (fresh if derivable else fresh or usable) | (copied & rowwise)
    return PredictionPlan(names, derivable, why_not, rewritten() if needs_training else None)


def _require_fitted_groups(
    graph: Graph,
    summaries: Collection[str],
    old: BoundData,
    new: BoundData,
    changed: dict[str, set[str]],
) -> None:
    """Raise if a per-group value that came from the fitted rows does not hold for the new ones.

    One that was worked out holds only for the fitted groups. One that was copied, as in `u[g[n]] =
    x[n]`, holds only while its group has the same x.
    """
    dependence, by_row = Dependence(graph), set().union(*changed.values())

    def data_in(nodes: Iterable[Expression]) -> set[str]:
        read = set().union(*map(flow.value_names, nodes))
        return {source for name in read for source in dependence.sources(name)} & by_row

    def rows(data: BoundData, names: list[str]) -> set[tuple[float, ...]]:
        return set(map(tuple, np.column_stack([data.values[column] for column in names]).tolist()))

    for name in filter(dependence.is_array, sorted(summaries)):
        for step in graph.assignments_to(name):
            read = data_in([*step.statement.expressions, *flow.guards(step.around)])
            groups = {n for n in read if np.asarray(old.values[n]).dtype.kind in "iu"}
            is_copied = step.statement.value == "=" and name not in step.value.names()
            is_placed = any(
                node.parts[1:] and data_in(node.parts[1:]) for node in _left_hand_nodes(step)
            )
            keys = sorted(read if is_copied and is_placed else groups)
            if keys and not rows(new, keys) <= rows(old, keys):
                place = step.statement.location
                raise StanError(
                    f"{name} is worked out from the fitted rows ({place}), and none of them has "
                    f"these values of {' and '.join(keys)}.\n{graph.program.excerpt(place)}\n"
                    f"Compute it in the dataframe, and declare {name} in the data block."
                )


def _left_hand_nodes(step: flow.Assignment) -> Iterator[Expression]:
    return (node for root in step.statement.expressions[:-1] for node in root.walk())


def _with_derived(program: Program, derived: Collection[Key]) -> tuple[Graph, dict[Key, str]]:
    """Return the program's graph with these quantities written in, and the name of each."""
    if not derived:
        return graph_of(program), {}
    replay = readable_replay(factors_of(graph_of(program)), derived)
    return graph_of(replay.program), {key: replay.variables[key] for key in derived}


def _changed_arrays(graph: Graph, old: BoundData, new: BoundData) -> dict[str, set[str]]:
    """Return the arrays that changed, by size, for each size where the model block reads one.

    Data that only generated quantities read were written to be anything, and need no checking.
    """
    changed: dict[str, set[str]] = {}
    for declared in graph.program.declared("data"):
        size = plain_name(declared.type.shape[0]) if declared.type.shape else None
        value = new.values[declared.name]
        is_array = isinstance(value, np.ndarray)
        if (
            size
            and is_array
            and not np.array_equal(value, old.values[declared.name], equal_nan=True)
        ):
            changed.setdefault(size, set()).add(declared.name)
    read = read_by_model(graph)
    return {size: names for size, names in changed.items() if names & read}


def _row_analyses(
    graph: Graph, changed: dict[str, set[str]], fixed: Collection[str]
) -> list[RowAnalysis]:
    """Trace how values depend on the rows, for each size that changed."""
    return [
        RowAnalysis(graph, size, names if size in fixed else None).follow(
            *_BLOCKS[:2], "model", _BLOCKS[2]
        )
        for size, names in changed.items()
    ]


def _depends_on_other_rows(
    program: Program, name: str, dependence: RowDependence, is_series: bool
) -> StanError:
    place = dependence.cause.location if dependence.cause else None
    text = to_stan(dependence.cause) if dependence.cause else ""
    where = (
        f" through {text} ({place})"
        if place and len(text) < _LONGEST_CAUSE
        else (f" ({place})" if place else "")
    )
    return StanError(
        f"{name} for one row may depend on the other rows, or on their order{where}, so new rows "
        f"would get wrong predictions.\n{program.excerpt(place) if place else ''}\n"
        + (_FOR_A_SERIES if is_series else _FOR_OTHER_ROWS)
    )
