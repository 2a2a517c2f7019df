"""Infers sizes such as N and K, and checks every shape against them."""

from collections import defaultdict

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.stan_arithmetic import evaluate, names_in, plain_name, solve
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing, shape_words

DTYPES = {"int": np.int64, "real": np.float64, "complex": np.complex128}
Shapes = dict[str, tuple[int, ...]]


def infer_sizes(draft: BindingDraft, shapes: Shapes) -> None:
    """Give each size the value that all its uses agree on."""
    claims: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for size, (count, reason) in draft.counts.items():
        claims[size][count].append(reason)
    for name, shape in shapes.items():
        for axis, length in zip(draft.variables[name].type.shape, shape, strict=False):
            if size := plain_name(axis) or "":
                claims[size][length].append(_claim(draft, name, shape))
    for size, lengths in claims.items():
        if draft.is_size(size) and size not in draft.failed:
            _settle(draft, size, lengths, shapes)
    while _solve_one(draft, shapes):
        pass


def _claim(draft: BindingDraft, name: str, shape: tuple[int, ...]) -> str:
    """Write what a variable shows of its sizes, such as "20 rows in the dataframe"."""
    supplied = draft.supplied.get(name)
    if supplied is not None and supplied.table is not None and supplied.table.native is not None:
        rows = f"{counted(shape[0], 'row')} in {supplied.table.title}"
        return rows if len(shape) == 1 else f"{name} of {shape_words(shape)}"
    return f"{name} of {shape_words(shape)}"


def _settle(draft: BindingDraft, size: str, lengths: dict[int, list[str]], shapes: Shapes) -> None:
    """Set a size if all the evidence gives one length, or report the disagreement."""
    reasons = {length: listing(list(dict.fromkeys(claims))) for length, claims in lengths.items()}
    if size in draft.values:
        value = draft.values[size]
        others = [reason for length, reason in reasons.items() if length != value]
        only_matrices = all(len(shapes.get(v.name, (0, 0))) > 1 for v in draft.shaped_by(size))
        if not others or (only_matrices and size not in draft.counts):
            return  # A matrix is reported with both of its shapes.
        advice = f"Correct {size}, or leave it out and it will be counted."
        if size in draft.counts and draft.counts[size][0] < value:
            advice += " To keep groups that have no rows, list them all in a pd.Categorical."
        origin = draft.supplied[size].origin
        problem = f"it is {value} ({origin}), but there {_is_or_are(others)}. {advice}"
    elif len(lengths) == 1:
        [(draft.values[size], claims)] = lengths.items()
        draft.origins[size] = f"counted: {claims[0]}"
        return
    else:
        readings = "; ".join(f"{length} from {reason}" for length, reason in reasons.items())
        users = listing(
            [f"`{v.text}`" for v in draft.shaped_by(size) if v.name not in draft.levels]
        )
        problem = f"the data disagree about it: {readings}. It is the size of {users}."
    draft.report(size, problem)
    draft.discard(size)
    draft.values.pop(size, None)


def _is_or_are(reasons: list[str]) -> str:
    plural = reasons[0][0].isdigit() and not reasons[0].startswith("1 ")
    return f"{'are' if plural else 'is'} {listing(reasons)}"


def _solve_one(draft: BindingDraft, shapes: Shapes) -> bool:
    """Find one size, as K from `vector[K - 1]`, and return whether there was one to find."""
    for name, shape in shapes.items():
        for axis, length in zip(draft.variables[name].type.shape, shape, strict=False):
            unknown = names_in(axis) - set(draft.values)
            size = unknown.pop() if len(unknown) == 1 else ""
            if not draft.is_size(size) or size in draft.failed:
                continue
            if (value := solve(axis, size, length, draft.values)) is not None:
                draft.values[size] = value
                draft.origins[size] = f"worked out: {axis.text} is {length}, as in {name}"
                return True
    return False


def declared_shape(draft: BindingDraft, variable: Variable) -> list[int | None]:
    lengths = [evaluate(axis, draft.values) for axis in variable.type.shape]
    return [length if isinstance(length, int) else None for length in lengths]


def check_shapes(draft: BindingDraft, shapes: Shapes) -> None:
    for name, shape in shapes.items():
        variable = draft.variables[name]
        wanted = declared_shape(draft, variable)
        if name in draft.levels or not variable.rank:
            continue
        if all(want in (None, have) for want, have in zip(wanted, shape, strict=False)):
            if len(shape) < variable.rank and name in draft.values:
                rest = [length or 0 for length in wanted[len(shape) :]]
                draft.values[name] = draft.values[name].reshape([*shape, *map(abs, rest)])
        elif shape == (0,) and 0 in wanted and fill_if_empty(draft, variable):
            continue
        else:
            _report_shape(draft, variable, wanted, shape)


def _report_shape(
    draft: BindingDraft, variable: Variable, wanted: list[int | None], shape: tuple[int, ...]
) -> None:
    axes = zip(wanted, variable.type.shape, strict=True)
    words = shape_words([axis.text if length is None else length for length, axis in axes])
    supplied = draft.supplied.get(variable.name)
    hint = " It may need transposing, with .T." if wanted[::-1] == list(shape) else ""
    draft.report(
        variable.name,
        f"`{variable.text}` needs {words}, but {supplied.origin if supplied else 'its value'} has "
        f"{shape_words(shape)}.{hint}",
    )
    draft.discard(variable.name)
    draft.values.pop(variable.name, None)


def fill_if_empty(draft: BindingDraft, variable: Variable) -> bool:
    """Give a variable with no elements its empty value, as Stan does. Return whether it did."""
    shape = [length for length in declared_shape(draft, variable) if length is not None]
    if len(shape) < variable.rank or 0 not in shape or min(shape) < 0:
        return False
    draft.values[variable.name] = np.zeros(shape, DTYPES[variable.type.scalar])
    draft.origins[variable.name] = "empty, because one of its sizes is 0"
    return True
