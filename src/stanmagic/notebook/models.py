"""The models that a notebook's cells have defined, and the ones whose last edit failed."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stanmagic.errors import StanError, did_you_mean
from stanmagic.notebook import arguments

if TYPE_CHECKING:
    from stanmagic.model import Model
    from stanmagic.toolchain.build import Build

DEFAULT_NAME = "_stan_model"


def is_model(value: object) -> bool:
    from stanmagic.model import Model

    return isinstance(value, Model)


def name_in(line: str, place: int = 0) -> str:
    """Return the name on a %%stan line, or after %stanf's file, even if the rest of the line is
    wrong.
    """
    typed = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", line)
    valued = [name for name, kind in arguments.MODEL_OPTIONS.items() if kind != "flag"]
    plain = [
        word
        for before, word in pairwise(["", *typed])
        if not word.startswith("-")
        and not (before.startswith("--") and before[2:].replace("-", "_") in valued)
    ]
    return plain[place] if len(plain) > place else DEFAULT_NAME


def _kind_of(value: object) -> str:
    kind = type(value).__name__
    return "a dataframe" if kind == "DataFrame" else f"a variable of type {kind}"


class Models:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._last: str | None = None
        self._broken: set[str] = set()
        self._builds: dict[str, Build] = {}

    def retire(self, name: str) -> None:
        """Remove a model before its edit is tried, so that a failed edit leaves no old model to
        run.
        """
        self._last = name
        self._broken.add(name)
        if is_model(self._namespace.get(name)):
            del self._namespace[name]

    def define(self, name: str, make: Callable[[], Model]) -> tuple[Model, Build]:
        """Make the model, put it in the notebook under `name`, and start its build."""
        self.retire(name)
        if not name.isidentifier() or keyword.iskeyword(name):
            raise StanError(f"{name} cannot name a model. Use letters, digits and _, as in Python.")
        if name in self._namespace:
            raise StanError(
                f"{name} is already {_kind_of(self._namespace[name])}, and a model of that name "
                f"would replace it. Choose another name, such as {name}_model, or run: del {name}"
            )
        model = self._namespace[name] = make()
        self._broken.discard(name)
        earlier, build = self._builds.get(name), model.start_build()
        self._builds[name] = build
        if earlier is not None and earlier not in self._builds.values():
            earlier.cancel()
        return model, build

    def take(self, words: list[str], namespace: Mapping[str, Any]) -> tuple[Model, list[Any]]:
        """Return the model that a line begins with, or else the last one, and its sources."""
        if words and words[0].isidentifier() and words[0] not in namespace:
            raise self._missing(words[0], namespace)
        values = [arguments.evaluate(word, namespace, "A data source") for word in words]
        if values and is_model(values[0]):
            return values[0], values[1:]
        if self._last is None:
            raise StanError("There is no model yet. Run a cell that starts with %%stan first.")
        if not is_model(namespace.get(self._last)):
            raise self._missing(self._last, namespace)
        return namespace[self._last], values

    def last(self) -> Model | None:
        """Return the model that a line with no model means."""
        model = self._namespace.get(self._last or "")
        return model if is_model(model) else None

    def implied(self, words: list[str], sources: list[Any]) -> list[str]:
        """Return the model's name if the line left it out, so that advice still means this model
        later.
        """
        return [self._last] if self._last and len(words) == len(sources) else []

    def _missing(self, name: str, namespace: Mapping[str, Any]) -> StanError:
        if name in self._broken:
            return StanError(
                f"The model {name} did not compile when its cell last ran, and its earlier version "
                "is not used in its place. Mend that cell and run it again."
            )
        if name in namespace:
            return StanError(
                f"{name} was a model, but is now {_kind_of(namespace[name])}. Give the model "
                "another name in its %%stan cell, and run that again."
            )
        models = [variable for variable, value in namespace.items() if is_model(value)]
        others = [variable for variable in namespace if not variable.startswith("_")]
        hint = did_you_mean(name, models) or did_you_mean(name, others) or " Run its cell first."
        return StanError(f"There is no model or data called {name}.{hint}")
