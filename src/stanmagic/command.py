"""The line that made a fit, as a record, so that advice can hand it back with a change."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from stanmagic.fingerprints import Fingerprint


class PythonCode(str):
    """An option's value that is Python code, and goes into the line as it is."""


@dataclass(frozen=True)
class _Assigned:
    targets: tuple[str, ...]  # What stands before each `=`: ("fit",) in `fit = ...`.
    # What it read when it was run, by name. None if a second run might read something else.
    inputs: Mapping[str, Fingerprint] | None = field(
        default=None, kw_only=True, compare=False, repr=False
    )

    def assigned_to(self, name: str) -> Self:
        return replace(self, targets=(name,))

    @property
    def names(self) -> list[str]:
        """The targets that advice can repeat without calling one of the user's functions."""
        return [target for target in self.targets if "(" not in target]

    @property
    def _assignment(self) -> str:
        return "".join(f"{target} = " for target in self.targets)


@dataclass(frozen=True)
class PythonCall(_Assigned):
    """A statement such as `fit = model.sample(df, seed=1)`."""

    call: ast.Call

    @classmethod
    def from_source(cls, call: str, *targets: str) -> Self:
        node = ast.parse(call, mode="eval").body
        assert isinstance(node, ast.Call)
        return cls(targets, node)

    @property
    def function(self) -> str:
        """The last part of the function's name: `sample` in `model.sample(df)`."""
        return ast.unparse(self.call.func).rpartition(".")[2]

    @property
    def model(self) -> str:
        """What stands before `.sample`, or "" if this is another call."""
        match self.call.func:
            case ast.Attribute(model, "sample"):
                return ast.unparse(model)
        return ""

    def with_model(self, name: str) -> Self:
        sample = ast.Attribute(ast.Name(name), "sample")
        return replace(self, call=ast.Call(sample, self.call.args, self.call.keywords))

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        """Return the call with these keywords set. A value of None takes the keyword away."""
        keywords = [keyword for keyword in self.call.keywords if keyword.arg not in changes]
        values = {name: _as_syntax(value) for name, value in changes.items()}
        if unpacked := [keyword.value for keyword in keywords if keyword.arg is None]:
            # **options may hold these names too, and Python refuses a keyword that is given twice.
            merged = ast.Dict(
                keys=[*(None for _ in unpacked), *map(ast.Constant, values)],
                values=[*unpacked, *values.values()],
            )
            keywords = [keyword for keyword in keywords if keyword.arg]
            keywords.append(ast.keyword(None, merged))
        else:
            keywords += [
                ast.keyword(name, value)
                for name, value in values.items()
                if changes[name] is not None
            ]
        return replace(self, call=ast.Call(self.call.func, self.call.args, keywords))

    def __str__(self) -> str:
        return self._assignment + ast.unparse(self.call)


@dataclass(frozen=True)
class MagicCall(_Assigned):
    """A line such as `fit = %stan_sample radon df y=activity`."""

    magic: str  # With its percent sign.
    words: tuple[str, ...]

    @property
    def model(self) -> str:
        """The model that a `%stan_sample` line names, or "" if this is another magic."""
        first = self.words[0] if self.words and self.magic == "%stan_sample" else ""
        return first if first.isidentifier() else ""

    def with_model(self, name: str) -> Self:
        return replace(self, words=(name, *self.words[1:]))

    def with_words(self, *words: str) -> Self:
        return replace(self, words=(*self.words, *words))

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return the line with a flag added for each option that is not None."""
        return self.with_words(
            *(as_flag(name, value) for name, value in options.items() if value is not None)
        )

    def __str__(self) -> str:
        return self._assignment + " ".join([self.magic, *self.words])


Command = PythonCall | MagicCall


def as_flag(name: str, value: object) -> str:
    """Return an option as it is typed on a magic's line, such as `--adapt-delta 0.9`."""
    name = name.replace("_", "-")
    return {"True": f"--{name}", "False": f"--no-{name}"}.get(str(value), f"--{name} {value}")


def read_command(line: str) -> Command | None:
    """Read a line from a saved file, or from the user's `command=`.

    Return None if it is empty, or is Python with no call that could be given other options.
    """
    try:
        match ast.parse(line).body:
            case [ast.Expr(ast.Call() as call)]:
                return PythonCall((), call)
            case [ast.Assign(targets, ast.Call() as call)]:
                return PythonCall(tuple(map(ast.unparse, targets)), call)
        return None
    except (SyntaxError, ValueError):  # A magic's line is not Python.
        pass
    assignment, is_assigned, rest = line.partition(" = %")
    if line.startswith("%") or not is_assigned:
        magic, *words = line.split(" ")
        return MagicCall((), magic, tuple(words))
    magic, *words = rest.split(" ")
    return MagicCall(tuple(assignment.split(" = ")), f"%{magic}", tuple(words))


def _as_syntax(value: Any) -> ast.expr:
    if isinstance(value, PythonCode):
        return ast.parse(value, mode="eval").body
    return ast.Constant(value.item() if hasattr(value, "item") else value)  # A NumPy number.
