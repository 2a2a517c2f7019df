"""Tab completion on the magics' lines. It reads names, and never runs the user's code."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stanmagic.errors import StanError
from stanmagic.notebook import arguments, paths, words
from stanmagic.notebook.models import Models, is_model
from stanmagic.options import RUN, Kind

if TYPE_CHECKING:
    from IPython.core.completer import CompletionContext, IPCompleter

    from stanmagic.formula.families import Family
    from stanmagic.model import Model

OPTIONS: dict[str, Mapping[str, Kind]] = {
    "stan": arguments.MODEL_OPTIONS,
    "stanf": arguments.MODEL_OPTIONS,
    "stan_sample": arguments.SAMPLE_OPTIONS,
    "stan_sbc": arguments.SBC_OPTIONS,
    "stan_compare": arguments.COMPARE_OPTIONS,
    "stan_hmc": arguments.HMC_OPTIONS,
    "stan_glm": arguments.GLM_OPTIONS,
}
_MAGIC = re.compile(r"\s*(?:[^#%=]+=\s*)?%%?(\w+)\s(.*)", re.S)
_STAN_CELL = re.compile(r"\s*%%stan(?!\w)")
_OPEN_BACKTICK = re.compile(r"(?:[^`]*`[^`]*`)*[^`]*(`[^`]*)")
_LAST_NAME = re.compile(r"(?:(?<!\S)--?[\w-]*|\w*)$")
_FRAMES = {("pandas", "DataFrame"), ("polars", "DataFrame")}

Choices = dict[str, str]  # What to insert, and the kind of thing that it is.


def install(completer: IPCompleter, models: Models, namespace: Mapping[str, Any]) -> None:
    from IPython.core import completer as module

    matcher = Completer(models, namespace)
    if hasattr(module, "CompletionContext"):
        completer.custom_matchers.append(matcher)
    else:  # Before IPython 8.6, only the matchers in this list can silence the others.
        completer.magic_arg_matchers.append(lambda _line: matcher.replacements(completer))


class Completer:
    """An IPython matcher that completes the magics' lines."""

    matcher_api_version = 2
    matcher_priority = 200

    def __init__(self, models: Models, namespace: Mapping[str, Any]) -> None:
        self._models, self._namespace = models, namespace
        self.__qualname__ = "stanmagic"  # IPython tells its matchers apart by this.

    def __call__(self, context: CompletionContext) -> dict[str, Any]:
        from IPython.core.completer import SimpleCompletion

        above = context.full_text.split("\n")[: context.cursor_line]
        typed, choices = self._attempt("\n".join([*above, context.text_until_cursor]))
        return {
            "completions": [SimpleCompletion(text, type=kind) for text, kind in choices.items()],
            "matched_fragment": typed if choices else context.token,
            "suppress": True,
            "ordered": True,
        }

    def replacements(self, completer: IPCompleter) -> list[str]:
        """Return completions for an older IPython, which itself decides how much of the line is
        replaced.
        """
        line = completer.text_until_cursor
        typed, choices = self._attempt(line)
        unchanged = len(line) - len(completer.splitter.split_line(line))
        whole = [line.removesuffix(typed) + choice for choice in choices]
        return [
            completed[unchanged:] for completed in whole if completed.startswith(line[:unchanged])
        ]

    def _attempt(self, text: str) -> tuple[str, Choices]:
        try:
            return self._complete(text)
        except Exception:  # A half-typed line or an odd object is left to Python's completer.
            return "", {}

    def _complete(self, text: str) -> tuple[str, Choices]:
        """Return what is being typed at the end of `text`, and what it may become."""
        if _STAN_CELL.match(text) and "\n" in text.lstrip():
            typed = _last_name(text.rpartition("\n")[2])
            # IPython silences its other matchers only for one that has an answer.
            return typed, {typed: "text"}
        match = _MAGIC.fullmatch(text.replace("\\\n", " ").rpartition("\n")[2])
        if not match or match[1] not in OPTIONS:
            return "", {}
        if (path := _path_being_typed(match[1], match[2])) is not None:
            return path, dict.fromkeys(paths.starting_with(path), "path")
        typed = _last_name(match[2])
        line = _Line(match[2].removesuffix(typed), OPTIONS[match[1]], self._models, self._namespace)
        start = typed.replace("_", "-") if typed.startswith("-") else typed
        choices = line.choices(typed).items()
        return typed, {name: kind for name, kind in choices if _begins(name, start)}


@dataclass(frozen=True)
class _Line:
    """A magic's line, as far as it has been typed."""

    before: str  # From the magic's name to the start of the name that is being typed.
    options: Mapping[str, Kind]
    models: Models
    namespace: Mapping[str, Any]

    def choices(self, typed: str) -> Choices:
        flags = dict.fromkeys(map(arguments.flag, self.options), "keyword")
        if typed.startswith("-"):
            return flags
        if self.before.endswith("."):
            return {}
        # With a stand-in for the name, the splitter says which word it would belong to.
        *done, current = words.split(self.before + "_" + _closers(self.before))
        if words.is_option(current) or (done and self._wants_value(done[-1])):
            option = current if words.is_option(current) else done[-1]
            return self._values(_option_name(option), done)
        if self.options is arguments.COMPARE_OPTIONS:
            return {name: "fit" for name, value in self._named().items() if _is_fit(value)}
        if not self._binds_data():
            return {}  # A new name, or a formula.
        if current != "_":
            # Until a letter is typed, the notebook's variables would bury the columns.
            return self._columns(done) | (self._variables(done) if typed else {})
        return self._next_word(done) | flags

    def _binds_data(self) -> bool:
        """Return whether the line is a model, its sources and VAR=EXPR pairs."""
        return "levels" in self.options

    def _wants_value(self, word: str) -> bool:
        is_bare_option = words.is_option(word) and "=" not in word
        return is_bare_option and "flag" not in self.options.get(_option_name(word), "flag")

    def _plain(self, done: list[str]) -> list[str]:
        """Return the words that name a model or a source."""
        return [
            word
            for before, word in zip(["", *done], done, strict=False)
            if not (words.is_option(word) or self._wants_value(before) or re.match(r"\w+ ?=", word))
        ]

    def _named(self) -> dict[str, Any]:
        named = {name: value for name, value in self.namespace.items() if name[:1] != "_"}
        named.pop("Out", None)  # IPython's own dict of results.
        return named

    def _sources(self) -> Choices:
        return {name: "data" for name, value in self._named().items() if _is_source(value)}

    def _next_word(self, done: list[str]) -> Choices:
        models = {name: "model" for name, value in self._named().items() if is_model(value)}
        bound = {word.partition("=")[0].strip() for word in done}
        pairs = {f"{name}=": "param" for name in self._declared(done, "data") if name not in bound}
        plain = self._plain(done)
        sources = {name: kind for name, kind in self._sources().items() if name not in plain}
        if not plain:
            return models | sources | pairs
        return pairs | sources if self._columns(done) else sources | pairs

    def _values(self, option: str, done: list[str]) -> Choices:
        results = ("parameters", "transformed parameters", "generated quantities")
        if option == "data":
            return self._sources()
        if option in ("levels", "groups"):
            return self._columns(done)
        if option == "allow_nonfinite":
            return self._declared(done, "data")
        if option in ("omit", "posterior_predictive", "log_likelihood"):
            return self._declared(done, *results)
        if option in ("family", "link") and option in self.options:
            return dict.fromkeys(_families() if option == "family" else _links(done), "value")
        return dict.fromkeys(RUN[option].choices if option in RUN else (), "value")

    def _model(self, done: list[str]) -> Model | None:
        named = [word for word in self._plain(done)[:1] if is_model(self.namespace.get(word))]
        try:
            return self.models.take(named, self.namespace)[0]
        except StanError:
            return None

    def _declared(self, done: list[str], *blocks: str) -> Choices:
        model = self._model(done) if self._binds_data() else None
        declarations = model.program.declarations if model else ()
        return {
            declaration.name: "param" for declaration in declarations if declaration.block in blocks
        }

    def _columns(self, done: list[str]) -> Choices:
        # df.dropna() and df[df.x > 0] are not run: they are taken to have the columns of df.
        sources = [*self._plain(done), *re.findall(r"--data[ =]+(\w+)", " ".join(done))]
        frames = [self.namespace.get(re.split(r"\W", word)[0]) for word in sources]
        names = [name for frame in frames for name in _column_names(frame)]
        return {_quoted(name): "column" for name in names if isinstance(name, str)}

    def _variables(self, done: list[str]) -> Choices:
        columns = self._columns(done)
        return {name: "instance" for name in self.namespace if name not in columns}


def _path_being_typed(magic: str, line: str) -> str | None:
    """Return the start of a path, if the line ends where one belongs."""
    options = [arguments.flag(name) for name, kind in OPTIONS[magic].items() if "path" in kind]
    places = [rf"{option}[ =]\s*(?:\S*,)?" for option in options] + (
        [r"^\s*"] if magic == "stanf" else []
    )
    quoted_or_bare = r"""(?:["']([^"']*)|(?!-)([^\s"',]*))$"""
    match = places and re.search(f"(?:{'|'.join(places)}){quoted_or_bare}", line)
    return (match[1] or match[2] or "") if match else None


def _families() -> Mapping[str, Family]:
    from stanmagic.formula.families import FAMILIES  # It imports NumPy, which %load_ext must not.

    return FAMILIES


def _links(done: list[str]) -> list[str]:
    """Return the links of the family that the line has named, or else of every family."""
    families = _families()
    named = [families.get(name) for name in re.findall(r"--family[ =]+(\w+)", " ".join(done))]
    return [link for family in [*filter(None, named)] or families.values() for link in family.links]


def _last_name(text: str) -> str:
    match = _OPEN_BACKTICK.fullmatch(text)
    return match[1] if match else _LAST_NAME.findall(text)[0]


def _begins(choice: str, typed: str) -> bool:
    return choice.lstrip("`").startswith(typed.lstrip("`"))


def _closers(text: str) -> str:
    """Return the brackets that would close those that are open."""
    opened: list[str] = []
    for bracket in re.findall(r"[][(){}]", re.sub(r"""`.*?`|".*?"|'.*?'""", "", text)):
        opened = [*opened, ")]}"["([{".index(bracket)]] if bracket in "([{" else opened[:-1]
    return "".join(reversed(opened))


def _option_name(word: str) -> str:
    return word.partition("=")[0].strip()[2:].replace("-", "_")


def _quoted(column: str) -> str:
    return column if column.isidentifier() and not keyword.iskeyword(column) else f"`{column}`"


def _column_names(value: object) -> list[object]:
    """Return a dataframe's columns.

    It goes by the class, as asking for an attribute can run any code.
    """
    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
    frame: Any = value
    if classes & _FRAMES:
        return list(frame.columns)
    return list(frame.column_names) if ("pyarrow", "Table") in classes else []


def _is_fit(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("stanmagic.fit", "Fit")


def _is_source(value: object) -> bool:
    return bool(_column_names(value)) or type(value) is dict
