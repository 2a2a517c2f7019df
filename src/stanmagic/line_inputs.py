"""Notes what a fit's line read, so as to know later whether it would still give the same data."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from stanmagic.command import Command, MagicCall, PythonCall
from stanmagic.fingerprints import file_fingerprint, fingerprint

Variables = Mapping[str, object]
# Any other function may be random or have effects, so a line that calls one is not repeated.
_REPEATABLE_TEXT = """
    abs arange array asarray assign astype between center column_stack concat copy count dict drop
    drop_nulls dropna eq exp fillna filter float full head int isin len list log log10 log1p log2
    logit linspace max mean median min notna nunique ones query range rename reset_index
    round scale select sort sort_values sqrt std str sum tail to_list to_numpy tolist zeros col
    DataFrame Series
"""
_REPEATABLE = frozenset(_REPEATABLE_TEXT.split())
_QUOTED = re.compile(r"""(?<![fF])(?:"[^"]*"|'[^']*')""")
_FILE = "the file "  # Before a path, among the inputs. No variable's name has a space.


def with_inputs(
    command: Command, variables: Variables | None, implied: Collection[str], files: Collection[str]
) -> Command:
    """Return the command with a fingerprint of each variable and file that it reads.

    `implied` are variables that it reads without naming them. If running it twice might give other
    data, it is returned as it is.
    """
    names, calls = _in_magic(command) if isinstance(command, MagicCall) else _in_python(command)
    if variables is None or calls - _REPEATABLE:
        return command
    inputs = {_FILE + path: file_fingerprint(path) for path in files}
    for name in {*names, *implied}:
        if name in variables:
            if (taken := fingerprint(variables[name])) is None:
                return command
            inputs[name] = taken
    return replace(command, inputs=inputs)


def changed_inputs(command: Command, variables: Variables, may_grow: bool) -> set[str] | None:
    """Return the command's inputs that have changed or gone, or None if they are not known.

    If they `may_grow`, a new column is no change in a dataframe that the command takes whole.
    """
    if command.inputs is None:
        return None
    changed = set()
    for name, before in command.inputs.items():
        if name.startswith(_FILE):
            now = file_fingerprint(name.removeprefix(_FILE))
        else:
            now = (fingerprint(variables[name]) if name in variables else None) or {}
        if may_grow and _is_taken_whole(command, name):
            now = {column: value for column, value in now.items() if column in before}
        if list(now.items()) != list(before.items()):
            changed.add(name)
    return changed


def _is_taken_whole(command: Command, name: str) -> bool:
    """Return whether the name is never part of an expression, such as `df.dropna()`."""
    if isinstance(command, MagicCall):
        texts = _magic_expressions(command)
    else:
        texts = map(ast.unparse, _arguments(command))
    return all(text == name for text in texts if re.search(rf"\b{re.escape(name)}\b", text))


def _magic_expressions(command: MagicCall) -> Iterator[str]:
    """Yield the parts of the line that can name a variable. A formula names only columns."""
    for word in command.words[command.magic == "%stan_glm" :]:
        if not word.startswith("--prior "):
            yield re.sub(r"^(?:--[\w-]+|\w+ ?=(?!=))", "", word).strip()


def _in_magic(command: MagicCall) -> tuple[set[str], set[str]]:
    """Return the names on a magic's line, and the functions that it calls."""
    text = "`".join(_magic_expressions(command))
    names = re.findall(r"(?<![\w.])[^\W\d]\w*", _QUOTED.sub("", text))
    names += re.findall(r"@(\w+)", text)  # df.query reads these.
    return set(names), set(re.findall(r"(\w+|[])])\s*\(", text))


def _arguments(command: PythonCall) -> list[ast.expr]:
    return [*command.call.args, *(keyword.value for keyword in command.call.keywords)]


def _in_python(command: PythonCall) -> tuple[set[str], set[str]]:
    """Return the names in a call, and the other functions that it calls."""
    names, calls = set(), set()
    for node in ast.walk(command.call):
        match node:
            case ast.Name(name):
                names.add(name)
            case ast.Constant(str(text)):  # df.query reads the variables that follow an @.
                names.update(re.findall(r"@(\w+)", text))
            case ast.Call(function) if node is not command.call:
                calls.add(ast.unparse(function).rpartition(".")[2])
    return names, calls
