"""Slips in a program's words and signs, which keep it from being parsed at all."""

import re
from collections.abc import Iterator

from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.slips.slipped_text import Slip, SlippedText

_REAL = "real", "Stan has no type {}. A number that can have decimals is a real."
_INT = "int", "Stan has no type {}. A whole number is an int."
_BINARY = "int", "Stan has no type {}. Use an int, with 1 for true and 0 for false."
_TYPES = {
    **dict.fromkeys(("float", "double", "numeric", "Real"), _REAL),
    **dict.fromkeys(("integer", "Int"), _INT),
    **dict.fromkeys(("bool", "boolean", "logical"), _BINARY),
    "Vector": ("vector", "Stan's types are in lower case."),
    "Matrix": ("matrix", "Stan's types are in lower case."),
}
_SIGNS = {
    "**": ("^", "In Stan, a power is written with ^."),
    "%*%": ("*", "In Stan, * multiplies matrices."),
    "%%": ("%", "In Stan, a remainder is written with %."),
}
_WORDS = {
    "and": ("&&", "In Stan, 'and' is written &&."),
    "or": ("||", "In Stan, 'or' is written ||."),
    "elif": ("else if", "In Stan, 'elif' is written else if."),
    **dict.fromkeys(("True", "TRUE", "true"), ("1", "Stan writes true as 1.")),
    **dict.fromkeys(("False", "FALSE", "false"), ("0", "Stan writes false as 0.")),
    # Python's `not a == b` is !(a == b), and Stan's `!a == b` is not.
    "not": (None, "In Stan, 'not' is written with !, as in !(a > b)."),
}
_INVERSE_LINKS = {"logit": "inv_logit", "log": "exp", "probit": "Phi", "cloglog": "inv_cloglog"}
_BOUNDS = r"<[ \t]*(?:lower|upper|offset|multiplier)[ \t]*=[^<>;{}\n]*>"
_SIZES = r"\[[^\][;{}\n]*\]"
_NAME = r"[A-Za-z]\w*"
_CONTAINER = r"\b(vector|row_vector|matrix)"


def find(text: SlippedText) -> Iterator[Slip]:
    rules = _types, _signs, _words, _modules, _headers, _declarations, _links, _named_arguments
    for rule in rules:
        yield from rule(text)


def _types(text: SlippedText) -> Iterator[Slip]:
    names = "|".join(_TYPES)
    for match in text.matches(rf"\b({names})\b(?=\s*(?:{_BOUNDS})?\s*(?:{_SIZES})?\s*{_NAME})"):
        if not text.may_define(match[1]):
            stans, sentence = _TYPES[match[1]]
            yield Slip(*match.span(), sentence.format(match[1]), stans)


def _signs(text: SlippedText) -> Iterator[Slip]:
    for match in text.matches(r"(?<=[\w)\]'])[ \t]*(\*\*|%\*%|%%)"):
        stans, sentence = _SIGNS[match[1]]
        yield Slip(*match.span(1), sentence, stans)


def _words(text: SlippedText) -> Iterator[Slip]:
    for match in text.matches(rf"(?<![\w.])({'|'.join(_WORDS)})\b"):
        if not text.may_define(match[1]):
            stans, sentence = _WORDS[match[1]]
            yield Slip(*match.span(), sentence, stans)


def _modules(text: SlippedText) -> Iterator[Slip]:
    # These mean the same in Stan. np.var and np.max, among others, do not.
    same = ("log", "exp", "sqrt", "log10", "log2", "log1p", "expm1", "sin", "cos", "tanh", "abs")
    for match in text.matches(rf"\b((?:np|numpy|math|pm\.math|pm)\.)({_NAME})\s*\("):
        sentence = f"Stan has its own functions, with no {match[1]} before their names."
        is_same = match[2] in (*same, "mean", "sum", "square")
        yield Slip(*match.span(1), sentence, "" if is_same else None)


def _headers(text: SlippedText) -> Iterator[Slip]:
    """Find loops and conditions that are written as in Python or C."""
    for match in text.matches(rf"\bfor\s*\(?\s*({_NAME})\s+in\s+range\s*\(([^\n]*?)\)"):
        last = match[2].strip() if re.fullmatch(rf"\s*({_NAME}|\d+)\s*", match[2]) else "N"
        sentence = f"A loop in Stan is written for ({match[1]} in 1:{last}) {{ ... }}."
        if not text.may_define("range"):
            yield Slip(*match.span(), f"{sentence} It counts from 1, and includes both ends.")
    for match in text.matches(rf"\bfor\s*\(\s*(?:int\s+)?({_NAME})\s*=[^;\n]*;"):
        yield Slip(*match.span(), f"A loop in Stan is written for ({match[1]} in 1:N) {{ ... }}.")
    for match in text.matches(
        r"(?m)\b(for|if|while)[ \t]+(?![ \t(])([^{};\n]*?[^\s{};])\s*(\{|:$)"
    ):
        if "range" in match[2] or "\n" in match[0][: match.end(2) - match.start()]:
            continue
        header = f"{match[1]} ({' '.join(match[2].split())})"
        if match[3] == "{":
            sentence = f"What follows '{match[1]}' goes in parentheses."
            yield Slip(*match.span(2), sentence, f"({text.source[slice(*match.span(2))]})")
        else:
            sentence = f"Stan groups lines with braces, and not by indenting: {header} {{ ... }}."
            yield Slip(*match.span(), sentence)


def _declarations(text: SlippedText) -> Iterator[Slip]:
    """Find bounds and sizes that are in the wrong place."""
    after_type = "Bounds go straight after the name of the type."
    for match in text.matches(rf"\b(real|int)[ \t]+({_NAME})[ \t]*({_BOUNDS})(?=\s*;)"):
        yield Slip(*match.span(), after_type, f"{match[1]}{match[3]} {match[2]}")
    for match in text.matches(rf"{_CONTAINER}[ \t]*({_SIZES})[ \t]*({_BOUNDS})"):
        yield Slip(*match.span(), after_type, f"{match[1]}{match[3]}{match[2]}")
    for match in text.matches(rf"\b(real|int)\(((?:lower|upper)[ \t]*=[^()\n]*)\)(?= +{_NAME})"):
        yield Slip(*match.span(), "Bounds go between < and >.", f"{match[1]}<{match[2]}>")
    for match in text.matches(rf"\b(real|int)({_BOUNDS})?(\[[^\][;{{}}\n,][^\][;{{}}\n]*\])"):
        sentence = f"Several values of type {match[1]} are declared as an array."
        yield Slip(*match.span(), sentence, f"array{match[3]} {match[1]}{match[2] or ''}")
    unsized = rf"{_CONTAINER}({_BOUNDS})?[ \t]+({_NAME})[ \t]*({_SIZES})?(?=\s*;)"
    for match in text.matches(unsized):
        example = "[N, K]" if match[1] == "matrix" else "[N]"
        declared = f"{match[1]}{match[2] or ''}{match[4] or example} {match[3]}"
        sentence = f"A {match[1]} needs its size, before its name: {declared}."
        yield Slip(*match.span(), sentence, declared if match[4] else None)


def _links(text: SlippedText) -> Iterator[Slip]:
    """Find BUGS's `logit(p) <- a + b * x`."""
    link = (
        rf"({'|'.join(_INVERSE_LINKS)})\(([^()\n;]+)\)[ \t]*(?:<-|=(?!=))[ \t]*([^;{{}}\n]*[^\s;])"
    )
    for match in text.matches(rf"(?:[;{{}})]|(?m:^))[ \t]*{link}(?=\s*;|(?m:\s*$))"):
        if match[3].count("(") != match[3].count(")"):  # It is in a condition, or goes on below.
            continue
        inverse = _INVERSE_LINKS[match[1]]
        sentence = f"Stan has no links on the left of an assignment. Apply {inverse} on the right."
        is_whole = text.code[match.end() :].lstrip()[:1] not in "+-*/^."
        correction = f"{match[2]} = {inverse}({match[3]})" if is_whole else None
        yield Slip(match.start(1), match.end(), sentence, correction)


def _named_arguments(text: SlippedText) -> Iterator[Slip]:
    for match in text.matches(rf"~\s*({_NAME})\s*\((?:[^;{{}}~]*?,)?\s*{_NAME}\s*=(?!=)"):
        sentence = "Stan's arguments go by position, and have no names."
        if row := DISTRIBUTIONS.get(match[1].lower()):
            order = ", ".join(parameter.name for parameter in row.parameters)
            sentence += f" The order is {row.name}({order})."
        yield Slip(*match.span(), sentence)
