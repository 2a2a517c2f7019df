"""Reports the declared variables that nothing supplies, with advice."""

from stanmagic.data.draft import BindingDraft
from stanmagic.data.sources.collection import Sources
from stanmagic.data.validation.sizes import fill_if_empty
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, misread_file_advice, say_which_column, shown_all
from stanmagic.errors import did_you_mean


def report_not_found(draft: BindingDraft, sources: Sources) -> None:
    """Report each variable that has no value, unless it is empty or its cause is reported."""
    for name, variable in draft.variables.items():
        if name in draft.values or name in draft.failed or name in draft.levels:
            continue
        users = draft.shaped_by(name) + draft.bounded_by(name) if draft.is_size(name) else []
        if name.startswith("J_") and (index := draft.variables.get(f"index_{name[2:]}")):
            users.append(index)
        # A size is left alone when the variable that would have given it is the real problem.
        if any(user.name not in draft.values for user in users) and not _upper_bound_advice(
            draft, name
        ):
            continue
        if not fill_if_empty(draft, variable):
            draft.report(
                name,
                _not_found_message(draft, variable, sources) + _upper_bound_advice(draft, name),
            )
    lost = [name for name in draft.variables if name not in draft.values.keys() | draft.levels]
    for name in [] if draft.problems else lost:
        draft.report(name, _not_found_message(draft, draft.variables[name], sources))


def _upper_bound_advice(draft: BindingDraft, size: str) -> str:
    """Return advice for a size that probably counts the groups of an unbounded index, or ""."""
    unbounded = [name for name in draft.paths if draft.variables[name].type.upper is None]
    unbounded = [name for name in unbounded if not name.startswith("index_")]
    if not unbounded or not draft.is_size(size):
        return ""
    name = unbounded[0]
    return (
        f" If it is the number of groups in {name} ({len(draft.paths[name])}), declare {name} "
        f"with <lower=1, upper={size}> and it will be counted."
    )


def _not_found_message(draft: BindingDraft, variable: Variable, sources: Sources) -> str:
    """Return the message for a variable that nothing supplies."""
    name = variable.name
    start = f"no value was found for `{variable.text}`."
    used = {column for supplied in draft.supplied.values() for column in supplied.columns}
    spare = [column for column in sources.column_names if column not in used]
    keys = [str(key) for entries in sources.entries for key in entries.values]
    keys = [key for key in keys if key not in draft.variables and not key.startswith("_")]
    hint = did_you_mean(name, spare + keys if variable.rank else keys)
    if name in (sources.namespace or {}) and not sources.is_notebook:
        return (
            f"{start}{hint} The notebook's own {name} is not used when a source is named, in case "
            f"it is left over from earlier. To use it, add {name}={name}."
        )
    if variable.rank and name.startswith("index_") and sources.tables:
        return f'{start} Name the levels, outermost first: --levels a,b (levels=["a", "b"]).'
    if variable.rank and not hint and (cause := misread_file_advice([*sources.column_names])):
        return f"{start} {cause}"
    if variable.rank and spare:
        unused = f" {counted(len(spare), 'column')} went unused: {shown_all(spare)}."
        return f"{start}{hint or unused} {say_which_column(name, 'COLUMN')}"
    return f'{start}{hint} Give it as {name}=... (in Python, in a dict: {{"{name}": ...}}).'
