"""Parses a magic's line into plain words, VAR=EXPR pairs, and options."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stanmagic import options
from stanmagic.errors import StanError, did_you_mean
from stanmagic.notebook import words
from stanmagic.notebook.option_names import meant_option
from stanmagic.options import Kind, Option

Magic = TypeVar("Magic", bound=Callable[..., Any])

# Flags that no Python function has.
MODEL_LINE = options.MODEL | {
    "save": Option("path", "Write the program to this file, in current syntax."),
    "overwrite": Option("flag", "Let --save replace any file."),
}
GLM_LINE = {"prior": Option("list", "One term's prior: x=normal(0, 1).")} | options.GLM
SBC_LINE = options.SBC
# A source is a word of its own on this line.
HMC_LINE = {name: option for name, option in options.PLAYGROUND.items() if name != "data"}


def kinds(table: options.Table) -> dict[str, Kind]:
    """Return how the value of each flag is read, for the options that a magic has flags for."""
    return {name: option.kind for name, option in table.items() if option.kind}


MODEL_OPTIONS = kinds(MODEL_LINE)
SAMPLE_OPTIONS = kinds(options.SAMPLE)
GLM_OPTIONS = kinds(GLM_LINE)
SBC_OPTIONS = kinds(SBC_LINE)
HMC_OPTIONS = kinds(HMC_LINE)
COMPARE_OPTIONS: dict[str, Kind] = {
    "posterior": "flag",
    "var_names": "list",
    "parameters": "list",
    "omit": "list",
    "log_likelihood": "text",
}
_PAIR = re.compile(r"([A-Za-z]\w*) ?=(?!=) ?(.*)", re.S)


@dataclass
class Arguments:
    words: list[str] = field(default_factory=list)
    expressions: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    # The line without the options that advice may want to change.
    kept_for_rerun: list[str] = field(default_factory=list)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_help(table: options.Table) -> Callable[[Magic], Magic]:
    """Return a decorator that ends a magic's docstring with its flags."""

    def decorate(magic: Magic) -> Magic:
        helps = {flag(name): table[name].help for name in kinds(table)}
        magic.__doc__ = f"{inspect.getdoc(magic)}\n\n{options.help_text(helps)}"
        return magic

    return decorate


def parse(line: str, known: Mapping[str, Kind], namespace: Mapping[str, Any]) -> Arguments:
    parsed, rest = Arguments(), words.split(line)
    while rest:
        word = rest.pop(0)
        if words.is_option(word):
            _take_option(parsed, word, rest, known, namespace)
            continue
        parsed.kept_for_rerun.append(word)
        if re.match(r"[-–—][A-Za-z]", word):
            raise _unknown_option(word, known)
        if pair := _PAIR.fullmatch(word):
            if pair[1] in parsed.expressions or not pair[2]:
                problem = "is given twice" if pair[2] else "has nothing after its ="
                raise StanError(f"{pair[1]} {problem} on this line.")
            parsed.expressions[pair[1]] = pair[2]
        else:
            parsed.words.append(word)
    return parsed


def _take_option(
    parsed: Arguments,
    word: str,
    rest: list[str],
    known: Mapping[str, Kind],
    namespace: Mapping[str, Any],
) -> None:
    """Add the option in `word` to `parsed`, taking its value from `rest` if need be."""
    typed, _, text = (part.strip() for part in word.partition("="))
    name = typed[2:].replace("-", "_")
    if name.startswith("no_") and known.get(name[3:]) == "flag" and not text:
        parsed.options[name[3:]] = False
        parsed.kept_for_rerun.append(typed)
        return
    if name not in known:
        raise _unknown_option(typed, known)
    if known[name] == "flag" and text:
        raise StanError(f"{typed} takes no value. Write it alone, or {flag('no_' + name)}.")
    if known[name] == "flag or list" and not text:
        # A name may follow, where it cannot be the model or a source.
        is_named = rest and re.fullmatch(r"\w+(, ?\w+)*", rest[0]) and len(parsed.words) > 1
        if not is_named or _is_source(namespace.get(rest[0])):
            parsed.options[name] = True
            parsed.kept_for_rerun.append(typed)
            return
    if known[name] != "flag" and not text:
        if not rest or words.is_option(rest[0]):
            raise StanError(f"{typed} needs a value after it.")
        text = rest.pop(0)
    if known[name] in ("list", "flag or list"):
        earlier = parsed.options.get(name)
        parsed.options[name] = [
            *(earlier if isinstance(earlier, list) else []),
            *words.listed(text),
        ]
    elif known[name] == "paths":
        folders = [path(folder, namespace, typed) for folder in words.at_commas(text)]
        parsed.options[name] = [*parsed.options.get(name, []), *folders]
    elif known[name] == "path":
        parsed.options[name] = path(text, namespace, typed)
    elif name in options.RUN and text in options.RUN[name].choices and text not in namespace:
        parsed.options[name] = text
    elif known[name] == "value":
        if re.fullmatch(r"\d+(,\d+)+", text):
            raise StanError(f"{typed} {text} has a comma. Write numbers as 1000 and 0.95.")
        parsed.options[name] = evaluate(text, namespace, f"The value of {typed}")
    else:
        parsed.options[name] = words.unquoted(text) or True
    if name not in (*options.RUN, "background") or name == "inits":
        parsed.kept_for_rerun.append(f"{typed} {text}".strip())


def _is_source(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "bindings")


def _unknown_option(typed: str, known: Mapping[str, Kind]) -> StanError:
    meant = meant_option(typed, known)
    listed = ", ".join(map(flag, known))
    hint = f"Did you mean {flag(meant)}?" if meant else f"The options are {listed}."
    return StanError(f"There is no option {typed}. {hint}")


def evaluate(text: str, namespace: Mapping[str, Any], what: str) -> Any:
    """Return the value of a Python expression over the notebook's variables, or a data file's name.

    `what` names the text in any error.
    """
    stem, _, suffix = text.rpartition(".")
    is_attribute = stem in namespace and hasattr(namespace[stem], suffix)
    if suffix.lower() in ("json", "csv") and not is_attribute:
        return text
    try:
        return eval(text, dict(namespace))
    except NameError as error:
        hint = did_you_mean(error.name or "", [n for n in namespace if not n.startswith("_")])
        raise StanError(f"{what}: the notebook has nothing called {error.name}.{hint}") from None
    except SyntaxError:
        hint = " Name a variable as it is, with no $." if text.startswith("$") else ""
        raise StanError(f"{what}, {text}, is not a name or a Python expression.{hint}") from None
    except Exception as error:
        raise StanError(f"{what}, {text}, failed with {type(error).__name__}: {error}") from None


def path(text: str, namespace: Mapping[str, Any], what: str) -> str:
    """Return a file's name, as typed or as held by a variable. In quotes it is always as typed."""
    if words.unquoted(text) != text:
        return words.unquoted(text)
    is_on_disk = os.path.exists(text)  # noqa: PTH110  (Path's raises on a name that is too long.)
    if re.match(r"[${]", text) and not is_on_disk:
        raise StanError(f"{what} {text}: name a variable as it is, with no $ or braces.")
    name, dot, attribute = text.partition(".")
    is_variable = name in namespace and (
        not dot or hasattr(namespace[name], attribute.partition(".")[0])
    )
    if not is_variable and (is_on_disk or not re.search(r"""['"]|[])]$""", text)):
        return text
    value = evaluate(text, namespace, f"The value of {what}")
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if is_on_disk:
        return text
    raise StanError(
        f"{what} needs a path, and {text} is of type {type(value).__name__} in this notebook. "
        f'For a file of that name, write "{text}" in quotes.'
    )


def priors(texts: Iterable[str]) -> dict[str, str]:
    """Return what the --prior options say, by term."""
    by_term = {}
    for text in texts:
        if not (pair := re.fullmatch(r"(.+?)\s*[=~]\s*(\w+\s*\([^()]*\)|flat)", text)):
            raise StanError(f"--prior {text} is not of the form --prior x=normal(0, 1).")
        by_term[words.unquoted(pair[1])] = pair[2]
    return by_term
