"""Reads the user's statement that called stanmagic, from Python's stack."""

import ast
import dis
import inspect
import itertools
import linecache
import warnings
from collections.abc import Iterator
from types import FrameType

from stanmagic.command import Command, PythonCall


def python_call() -> PythonCall | None:
    """Return the user's call to stanmagic, or None if its source cannot be read."""
    frames = list(_frames())
    ours = list(itertools.takewhile(_is_ours, frames))
    entry = ours[-1].f_code
    call = _pending_call(frames[len(ours)]) if len(frames) > len(ours) else None
    # Through map() or a pool of threads, the call that can be seen is not the call to us.
    if call is None or call.function != entry.co_name:
        return None
    takes_options = entry.co_flags & inspect.CO_VARKEYWORDS
    return call if takes_options else None


def python_target() -> str:
    """Return the name that the user gives to the result of their call, or ""."""
    caller = _python_caller()
    call = caller and _pending_call(caller)
    return call.targets[0] if call and call.targets else ""


def magic_targets() -> tuple[str, ...]:
    """Return the names that the running magic's result is assigned to."""
    if (caller := _magic_caller()) is None:
        return ()
    call = _pending_call(caller)
    return call.targets if call else _targets_in_bytecode(caller)


def notebook_variables(command: Command) -> dict[str, object] | None:
    """Return the variables that the user's statement sees, or None if it is not in a notebook."""
    caller = _python_caller() if isinstance(command, PythonCall) else _magic_caller()
    if caller is None or "get_ipython" not in caller.f_globals:
        return None
    return {**caller.f_globals, **caller.f_locals}


def _targets_in_bytecode(frame: FrameType) -> tuple[str, ...]:
    """Return the assigned name in a cell under %%time, whose source IPython does not keep."""
    steps = dis.get_instructions(frame.f_code)
    following = next(step for step in steps if step.offset > frame.f_lasti)
    return (following.argval,) if following.opname == "STORE_NAME" else ()


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == __package__


def _python_caller() -> FrameType | None:
    return next((frame for frame in _frames() if not _is_ours(frame)), None)


def _magic_caller() -> FrameType | None:
    return next((f.f_back for f in _frames() if f.f_code.co_name == "run_line_magic"), None)


def _pending_call(frame: FrameType) -> PythonCall | None:
    """Return the call that a frame is waiting for."""
    position = inspect.getframeinfo(frame, context=0).positions
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once already.
            tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):  # The file was edited after it was loaded.
        return None
    end = position and (position.end_lineno, position.end_col_offset)
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == end:
                return PythonCall(tuple(map(ast.unparse, _targets(parent))), node)
    return None


def _targets(statement: ast.AST) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign):
        return [statement.target]
    return statement.targets if isinstance(statement, ast.Assign) else []
