"""Corrects the slips on a magic's line. Each rule acts only on what the magic would refuse."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stanmagic.notebook import words
from stanmagic.notebook.arguments import flag
from stanmagic.notebook.models import is_model
from stanmagic.notebook.option_names import meant_option
from stanmagic.options import Kind

_MOST_SLIPS = 20
_NO_COMMAS = "The parts of the line are separated by spaces, with no commas."
_PAIR = re.compile(r"([A-Za-z][\w.-]*) ?=(?!=) ?(.+)", re.S)
_LISTS = ("list", "flag or list", "paths")
_TRUTHS = {"true": True, "t": True, "yes": True, "1": True}
_TRUTHS |= {"false": False, "f": False, "no": False, "0": False}


class Correction(NamedTuple):
    text: str
    sentence: str


@dataclass(frozen=True)
class TypedLine:
    """A magic's line, with what its words may refer to."""

    magic: str  # Without its percent sign.
    text: str
    options: Mapping[str, Kind]
    namespace: Mapping[str, Any]
    last_model: Any = None

    @property
    def words(self) -> list[str]:
        if self.magic != "stan_glm":
            return words.split(self.text)
        formula, rest = words.before_options(self.text)
        return [formula, *words.split(rest)]

    def with_words(self, start: int, stop: int, *new: str) -> str:
        """Return the text with `new` in place of the words from `start` up to `stop`."""
        old = self.words
        return " ".join(filter(None, [*old[:start], *new, *old[stop:]]))

    def kind_of(self, word: str) -> Kind | None:
        """Return how the value of this flag is read, or None if it is no flag of the magic's."""
        return self.options.get(word[2:].replace("-", "_")) if words.is_option(word) else None

    def meant_option(self, typed: str) -> str | None:
        """Return the option that `typed` most likely means, among those of the line's method."""
        is_approximate = re.search(
            r"method[ =]+['\"]?(advi|pathfinder|laplace|optimize)", self.text
        )
        not_for_chains = () if is_approximate else ("iter", "draws")
        known = [name for name in self.options if name not in not_for_chains]
        # A name with no dashes may be meant as data, so only its exact spelling counts.
        return meant_option(typed, known, allows_typos=words.is_option(typed))

    def plain_words(self) -> Iterator[tuple[int, str]]:
        """Yield each word that is not an option, an option's value or the formula, by position."""
        typed = self.words
        for at, word in enumerate(typed):
            before = self.kind_of(typed[at - 1]) if at else None
            is_formula = self.magic == "stan_glm" and not at
            if before == "flag or list" and (_PAIR.fullmatch(word) or word in self.options):
                before = "flag"
            if not (words.is_option(word) or before not in (None, "flag") or is_formula):
                yield at, word

    def named(self, is_wanted: Callable[[Any], bool]) -> list[Any]:
        """Return the notebook's values that the line names, of one kind."""
        typed = (word.removeprefix("--data=").removeprefix("data=") for word in self.words)
        names = (
            name
            for word in typed
            if not _PAIR.fullmatch(word)
            for name in re.findall(r"\w+", word)[:1]
        )
        return [self.namespace[name] for name in names if is_wanted(self.namespace.get(name))]

    @property
    def declared(self) -> list[str]:
        """The data of the line's models, or of the last model."""
        takes_model = self.magic in ("stan_sample", "stan_sbc", "stan_hmc")
        models = self.named(is_model) or [self.last_model]
        programs = [model.program for model in models if takes_model and is_model(model)]
        return [variable.name for program in programs for variable in program.declared("data")]

    @property
    def columns(self) -> list[str]:
        listed = [frame.columns for frame in self.named(_is_frame)]
        listed += self.named(lambda value: isinstance(value, Mapping))
        return [str(name) for names in listed for name in names]


def _is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def correct_line(line: TypedLine) -> tuple[str, list[str]]:
    """Return the line's text with its slips corrected, and a sentence for each."""
    sentences = []
    for _ in range(_MOST_SLIPS):
        correction = next((found for rule in _RULES for found in rule(line)), None)
        if correction is None:
            break
        sentences.append(correction.sentence)
        if correction.text == line.text:  # The slip is plain, but its cure is the user's choice.
            break
        line = replace(line, text=correction.text)
    return line.text, sentences


def _punctuation(line: TypedLine) -> Iterator[Correction]:
    text = line.text.strip()
    if re.search("[“”‘’]", words.outside_quotes(text)):
        straight = text.translate(str.maketrans("“”‘’", "\"\"''"))
        yield Correction(straight, "Type straight quotes, and not curly ones.")
    if text.endswith(";"):
        yield Correction(text.rstrip("; "), "The line does not end with a semicolon.")
    if text.startswith("(") and text.endswith(")") and len(words.split(text)) == 1:
        yield Correction(text[1:-1], "What follows a magic has no parentheses around it.")


def _dashes(line: TypedLine) -> Iterator[Correction]:
    outside = words.outside_quotes(line.text)
    for match in re.finditer(r"(?<![-–—])([-–—]+ ?[-–—]* ?)([A-Za-z]\w*(?:-\w+)*)", outside):
        dashes, name = match.groups()
        is_apart = not outside[: match.start()][-1:].strip()
        is_subtracted = dashes == "- " or (
            dashes == "-" and name in {*line.namespace, *line.columns}
        )
        if name.replace("-", "_") not in line.options or is_subtracted:
            continue
        if (dashes != "--" and is_apart) or (dashes == "--" and not is_apart):
            text = f"{line.text[: match.start()].rstrip()} --{line.text[match.start(2) :]}"
            sentence = f"An option is a word of its own that starts with two hyphens: --{name}."
            yield Correction(text.strip(), sentence)


def _formula_and_data(line: TypedLine) -> Iterator[Correction]:
    """Find what belongs after a formula, but was typed as if it were part of it."""
    if line.magic != "stan_glm":
        return
    formula = line.words[0]
    match = re.search(r"[ ,]+([A-Za-z][\w.]*) ?=(?!=)", words.outside_brackets(formula))
    if match and (name := line.meant_option(match[1])):
        rest = formula[match.end() :].strip()
        text = line.with_words(0, 1, formula[: match.start()], flag(name), rest)
        yield Correction(text, f"On a magic's line, {match[1]}= is written {flag(name)}.")
    if formula.endswith(","):
        yield Correction(line.with_words(0, 1, formula.rstrip(", ")), _NO_COMMAS)
    if "--data" not in line.words:
        for pattern in (
            r"(?P<rest>.*?[\w)`\"']),?(?: data)? (?P<frame>\w+)",
            r"(?P<frame>\w+),? (?P<rest>\w.*)",
        ):
            match = re.fullmatch(pattern, formula)
            if match and "~" in match["rest"] and _is_frame(line.namespace.get(match["frame"])):
                text = line.with_words(0, 1, match["rest"], "--data", match["frame"])
                yield Correction(text, "The formula comes first, and the dataframe follows --data.")


def _commas(line: TypedLine) -> Iterator[Correction]:
    typed, plain = line.words, dict(line.plain_words())
    for at, word in enumerate(typed):
        kind = line.kind_of(typed[at - 1]) if at else None
        follows_unknown = at and kind is None and words.is_option(typed[at - 1])
        is_formula = line.magic == "stan_glm" and not at
        if is_formula or follows_unknown or "," not in words.outside_brackets(word):
            continue
        if kind == "value" and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", word):
            number = word.replace(",", "")
            yield Correction(line.with_words(at, at + 1, number), "A number has no commas.")
        if kind == "value" and re.fullmatch(r"0,\d+", word):
            number = word.replace(",", ".")
            yield Correction(line.with_words(at, at + 1, number), "Decimals follow a point.")
        first, *others = words.at_commas(word) or [""]
        is_pair = _PAIR.fullmatch(first) is not None
        # These take a list, so only a comma before another pair, or at the end, is a slip.
        takes_list = is_pair or kind in _LISTS or (at in plain and line.magic == "stan_compare")
        parts = [first]
        for other in others:
            starts_pair = _PAIR.fullmatch(other) and typed[at - 1] != "--prior"
            if takes_list and not starts_pair:
                parts[-1] += f", {other}"
            else:
                parts.append(other)
                takes_list = bool(starts_pair)
        if len(parts) > 1 or (word.endswith(",") and kind not in _LISTS):
            yield Correction(line.with_words(at, at + 1, *parts), _NO_COMMAS)


def _as_option(line: TypedLine, name: str, value: str) -> str | None:
    """Return an option with a value that was written as in Python or R, or None if it cannot be."""
    kind = line.options[name]
    truth = _TRUTHS.get(words.unquoted(value).lower())
    if kind == "flag" or (kind == "flag or list" and truth is not None):
        return None if truth is None else flag(name if truth else f"no_{name}")
    if kind in _LISTS and (match := re.fullmatch(r"\[(.*)\]|c?\((.*)\)", value)):
        items = words.at_commas(match[1] or match[2] or "")
        value = ",".join(map(_without_needless_quotes, items))
    return f"{flag(name)} {_without_needless_quotes(value) if kind != 'value' else value}"


def _without_needless_quotes(word: str) -> str:
    return words.unquoted(word) if words.unquoted(word).isidentifier() else word


def _options(line: TypedLine) -> Iterator[Correction]:
    """Find options that are misnamed, or have a value that they do not take."""
    typed = line.words
    for at, word in enumerate(typed):
        if not words.is_option(word):
            continue
        spelling, _, value = (part.strip() for part in word.partition("="))
        following = typed[at + 1] if at + 1 < len(typed) else ""
        name, kind = spelling[2:].replace("-", "_"), line.kind_of(spelling)
        if kind in ("flag", "flag or list") and (value or following).lower() in _TRUTHS:
            option = _as_option(line, name, value or following) or ""
            text = line.with_words(at, at + (1 if value else 2), option)
            yield Correction(text, f"{spelling} takes no True or False after it.")
        if kind in _LISTS and re.fullmatch(r"\[.*\]|c\(.*\)", following):
            text = line.with_words(at, at + 2, _as_option(line, name, following) or "")
            yield Correction(text, f"The names after {spelling} have no brackets around them.")
        if kind or line.options.get(name.removeprefix("no_")) == "flag":
            continue
        if name in line.declared and (value or following):
            text = line.with_words(at, at + (1 if value else 2), f"{name}={value or following}")
            yield Correction(text, f"{name} is data, and data are given as {name}=..., with no --.")
        if (joined := re.fullmatch(r"(\D+)(\d[\d.]*)", spelling)) and line.kind_of(joined[1]):
            text = line.with_words(at, at + 1, joined[1], joined[2])
            yield Correction(text, f"A space goes between {joined[1]} and its value.")
        if meant := line.meant_option(spelling):
            text = line.with_words(at, at + 1, flag(meant) + (f"={value}" if value else ""))
            yield Correction(text, f"There is no option {spelling}. Did you mean {flag(meant)}?")


def _length_of_chains(line: TypedLine) -> Iterator[Correction]:
    """Find `--iter` and `--draws`, which belong to the approximations, on a line that samples."""
    for at, word in enumerate(line.words):
        spelling, equals, value = word.partition("=")
        if spelling in ("--iter", "--draws") and line.meant_option(spelling) == "iter_sampling":
            sentence = (
                f"{spelling} is only for the approximate methods. --iter-sampling sets the draws "
                f"that each chain keeps, after its warmup.{_warmup_note(spelling[2:])}"
            )
            yield Correction(
                line.with_words(at, at + 1, f"--iter-sampling{equals}{value}"), sentence
            )


def _warmup_note(name: str) -> str:
    return (
        " In rstan and brms, iter counts the warmup too, so take that off."
        if name == "iter"
        else ""
    )


def _pairs(line: TypedLine) -> Iterator[Correction]:
    """Find options that are written as keywords, and VAR=EXPR in other forms."""
    typed, declared, columns = line.words, line.declared, line.columns
    for at, word in line.plain_words():
        count = 3 if typed[at + 1 : at + 2] in (["~"], ["<-"]) else 1 + word.endswith(":")
        other_sign = re.fullmatch(r"(\w+) ?(?:~|:|<-|==) ?(.+)", " ".join(typed[at : at + count]))
        if other_sign and other_sign[1] in declared:
            text = line.with_words(at, at + count, f"{other_sign[1]}={other_sign[2]}")
            yield Correction(text, "A variable is given its data with one =.")
        if not (pair := _PAIR.fullmatch(word)):
            continue
        name, value = pair.groups()
        if name in declared:
            continue
        meant = line.meant_option(name)
        if value in declared and name in columns:
            text = line.with_words(at, at + 1, f"{value}={name}")
            yield Correction(
                text, "The program's variable goes before the =, and the column after."
            )
        elif name == "model" and is_model(line.namespace.get(value)):
            yield Correction(line.with_words(at, at + 1, value), "Name the model alone, first.")
        elif meant and (option := _as_option(line, meant, value)):
            sentence = f"On a magic's line, {name}={value} is written {option}.{_warmup_note(name)}"
            yield Correction(line.with_words(at, at + 1, option), sentence)


def _quoted_variables(line: TypedLine) -> Iterator[Correction]:
    typed, plain = line.words, dict(line.plain_words())
    for at, word in enumerate(typed):
        is_value = at > 0 and line.kind_of(typed[at - 1]) == "value"
        match = re.fullmatch(r"""(["'])(\w+)\1|\$(\w+)|\$?\{(\w+)\}""", word)
        name = match and (match[2] or match[3] or match[4])
        if name and (at in plain or is_value) and name in line.namespace:
            marks = "quotes" if word[0] in "\"'" else "$ or braces"
            sentence = f"{name} is a variable of the notebook, so its name has no {marks}."
            yield Correction(line.with_words(at, at + 1, name), sentence)


def _lone_words(line: TypedLine) -> Iterator[Correction]:
    """Find words that name nothing in the notebook, but are an option, a column or a target."""
    from stanmagic.landscapes import BUILT_IN

    typed = line.words
    for at, word in line.plain_words():
        if word in line.namespace or not re.fullmatch(r"[A-Za-z][\w-]*|`[^`]*`", word):
            continue
        if line.magic == "stan_hmc" and word in BUILT_IN:
            text = line.with_words(at, at + 1, "--target", word)
            yield Correction(text, "A built-in density is named after --target.")
        if line.magic == "stan_compare" and word in ("vs", "and", "with"):
            yield Correction(
                line.with_words(at, at + 1), "Name the fits with nothing between them."
            )
        if word.replace("-", "_") in line.options and word not in line.columns:
            text = line.with_words(at, at + 1, flag(word))
            yield Correction(text, f"An option starts with two hyphens: {flag(word)}.")
        if at > 1 and line.kind_of(typed[at - 2]) in _LISTS and typed[at - 2] != "--prior":
            text = line.with_words(at - 1, at + 1, f"{typed[at - 1]},{word}")
            yield Correction(text, f"The names after {typed[at - 2]} are separated by commas.")
        if words.unquoted(word) in line.columns and line.declared:
            yield _column_for_a_variable(line, at, word)


def _column_for_a_variable(line: TypedLine, at: int, column: str) -> Correction:
    given = {word.partition("=")[0].strip() for word in line.words} | {*line.columns}
    model = next(iter(line.named(is_model)), line.last_model)
    containers = [variable for variable in model.program.declared("data") if variable.type.shape]
    lacking = [variable.name for variable in containers if variable.name not in given]
    if column in line.declared:
        return Correction(line.with_words(at, at + 1), f"The column {column} is found by its name.")
    sentence = f"{column} is a column. Say which of the program's variables it is for"
    if len(lacking) == 1:
        return Correction(line.with_words(at, at + 1, f"{lacking[0]}={column}"), f"{sentence}.")
    choices = " or ".join(f"{name}={column}" for name in lacking)
    return Correction(line.text, f"{sentence}: {choices}." if choices else f"{sentence}, with =.")


def _model_first(line: TypedLine) -> Iterator[Correction]:
    plain = [(at, word) for at, word in line.plain_words() if not _PAIR.fullmatch(word)]
    models = [(at, word) for at, word in plain if is_model(line.namespace.get(word))]
    if models and models[0] != plain[0] and line.declared:
        at, model = models[0]
        text = f"{model} {line.with_words(at, at + 1)}"
        yield Correction(text, "The model comes first, and then its data.")


_RULES = (
    *(_punctuation, _dashes, _formula_and_data, _commas, _options, _length_of_chains),
    *(_pairs, _quoted_variables, _lone_words, _model_first),
)
