"""Says whether a fit's results by observation are in the order of the user's rows."""

from contextlib import suppress

from stanmagic.analysis.factors import Outcome
from stanmagic.data import BoundData
from stanmagic.derived.checked_replay import CheckedReplay
from stanmagic.derived.replay_runs import NotDerived, not_derived_error
from stanmagic.derived.row_labels import keeps_its_rows, with_own_axes


def label_source(
    replay: CheckedReplay, outcome: Outcome, data: BoundData
) -> tuple[Outcome, BoundData]:
    """Return the outcome and data from which the outcome's results take their labels."""
    moved = replay.moved_rows(outcome)
    return with_own_axes(outcome, data, moved) if moved else (outcome, data)


def is_in_row_order(replay: CheckedReplay, name: str) -> bool:
    """Return False for a variable of the program's that may follow a reordered outcome."""
    graph = replay.factors.graph
    symbol = graph.symbols.get(name)
    shape = symbol.type.shape if symbol and symbol.type else ()
    as_long = [
        outcome
        for outcome in replay.factors.outcomes
        if outcome.name not in graph.declared("data") and shape and outcome.shape[:1] == shape[:1]
    ]
    with suppress(NotDerived):
        if any(map(replay.moved_rows, as_long)):
            return keeps_its_rows(graph, name)
    return True


def require_rows_in_place(replay: CheckedReplay, outcome: Outcome) -> None:
    """Raise unless the outcome's elements can be set beside the other columns of the data."""
    if replay.moved_rows(outcome):
        assignments = replay.factors.graph.assignments_to(outcome.name)
        raise not_derived_error(
            replay.model.program,
            f"The elements of {outcome.name} may not be in the order of the data's rows",
            (assignments[-1] if assignments else outcome.likelihoods[0]).statement.location,
            f"Sort or select the rows in the dataframe, and declare {outcome.name} in the "
            "data block.",
        )
