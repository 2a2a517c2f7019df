"""Splits a formula into words and signs, and reads its expressions, such as `log(x + 1)`."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from stanmagic.data.sources.arithmetic import check_operators
from stanmagic.data.sources.rowwise import column_node
from stanmagic.errors import StanError

MAX_LENGTH, MAX_DEPTH = 20_000, 30
FORM = "It has the form y ~ x + (1 | group), with backticks around a name that has spaces."
POWER = "For a power write I(x^2) or poly(x, 2)."
COUNTS = "For counts out of a total write successes | trials(total)."

_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)` | (?P<text>'[^'\\]*'|"[^"\\]*")
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>[^\s!-@\[-^`{-~][^\s!-\-/:-@\[-^`{-~]*)
    | (?P<sign>\*\*|//|\|\||[<>=!]=|%in%|[-+*/^:|&~<>=%,;.()\[\]{}]) | (?P<stray>\S) )""",
    re.VERBOSE,
)
_STRAY = {
    "!": "For the opposite of a true-or-false column x, write x == 0.",
    "$": "Name a column by itself, with no dataframe in front.",
    **dict.fromkeys("`'\"", "It is never closed."),
}
_PAIRS = {"(": ")", "[": "]", "{": "}"}
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class FormulaToken:
    kind: Literal["quoted", "text", "number", "name", "sign"]
    text: str
    is_caret: bool = field(default=False, compare=False)  # A ** that was typed as R's ^.

    def is_sign(self, *signs: str) -> bool:
        return self.kind == "sign" and self.text in signs

    def __str__(self) -> str:
        if self.is_caret:
            return "^"
        return f"`{self.text}`" if self.kind == "quoted" else self.text


FormulaTokens = Sequence[FormulaToken]


class FormulaError(StanError):
    """An error in a part of a formula. `parse` adds which formula it is."""


@dataclass(frozen=True, eq=False)
class Atom:
    """A column or an expression. In `tree`, a function is a Name, and a column a `column_node`."""

    name: str
    tree: ast.expr

    @property
    def function(self) -> str | None:
        return getattr(self.tree.func, "id", None) if isinstance(self.tree, ast.Call) else None

    @property
    def key(self) -> str:
        """A key that is the same for the same expression, however it was spaced and quoted."""
        return ast.dump(self.tree)


def tokenise(formula: str) -> list[FormulaToken]:
    tokens = []
    for match in _TOKEN.finditer(formula.rstrip()):
        kind = match.lastgroup or ""
        if kind == "stray":
            hint = _STRAY.get(match[kind], "Put backticks around a name that has it.")
            raise FormulaError(f"{match[kind]} has no meaning there. {hint}")
        if kind == "sign" and match[kind] == "^":
            tokens.append(FormulaToken("sign", "**", is_caret=True))
        else:
            tokens.append(FormulaToken(kind, match[kind]))  # type: ignore[arg-type]
    return tokens


def check_brackets(tokens: FormulaTokens) -> None:
    at = 0
    while at < len(tokens):
        if tokens[at].is_sign(*_PAIRS.values()):
            raise FormulaError(f"the {tokens[at]} after {as_text(tokens[:at])} closes nothing.")
        at = end_of(tokens, at)


def end_of(tokens: FormulaTokens, start: int) -> int:
    """Return the position after a token, or after the bracket that closes it."""
    waiting: list[str] = []
    for at in range(start, len(tokens)):
        if tokens[at].is_sign(*_PAIRS):
            waiting.append(_PAIRS[tokens[at].text])
        elif waiting and tokens[at].is_sign(*_PAIRS.values()) and waiting.pop() != tokens[at].text:
            break
        if len(waiting) > MAX_DEPTH:
            raise FormulaError(f"its brackets are nested over {MAX_DEPTH} deep.")
        if not waiting:
            return at + 1
    raise FormulaError(f"a bracket in {as_text(tokens[start:])} is never closed.")


def split(tokens: FormulaTokens, *signs: str) -> list[tuple[str, FormulaTokens]]:
    """Return the parts between these signs, outside any bracket, each with the sign before it."""
    parts, sign, start, at = [], "", 0, 0
    while at < len(tokens):
        if tokens[at].is_sign(*signs):
            parts.append((sign, tokens[start:at]))
            sign, start = tokens[at].text, at + 1
        at = end_of(tokens, at)
    return [*parts, (sign, tokens[start:])]


def as_text(tokens: FormulaTokens) -> str:
    return re.sub(r"(?<=[(\[^]) | (?=[)\],^])|(?<=\w) (?=[(\[])", "", " ".join(map(str, tokens)))


def missing_sign(before: FormulaToken, after: FormulaToken) -> FormulaError:
    names = f" If they are one name, write `{before} {after}`."
    return FormulaError(
        f"nothing joins {before} and {after}. Put a sign such as + between them."
        + (names if {before.kind, after.kind} <= {"name", "number"} else "")
    )


def with_atoms(tokens: FormulaTokens) -> list[FormulaToken | Atom]:
    """Return the tokens with each column and each call replaced by an Atom."""
    parts: list[FormulaToken | Atom] = []
    at = 0
    while at < len(tokens):
        token, end = tokens[at], at + 1
        if token.is_sign("{"):
            end = end_of(tokens, at)
            inside = tokens[at + 1 : end - 1]
            parts.append(
                atom(
                    [
                        FormulaToken("name", "I"),
                        FormulaToken("sign", "("),
                        *inside,
                        FormulaToken("sign", ")"),
                    ]
                )
            )
        elif token.kind in ("name", "quoted"):
            if token.kind == "name" and end < len(tokens) and tokens[end].is_sign("("):
                end = end_of(tokens, end)
            parts.append(atom(tokens[at:end]))
        else:
            parts.append(token)
        at = end
    return parts


def atom(tokens: FormulaTokens) -> Atom:
    """Read one expression.

    Python gives the precedence, and sees only stand-ins for the user's words.
    """
    for before, after in pairwise(tokens):
        ends = before.kind != "sign" or before.is_sign(*_PAIRS.values())
        if ends and after.kind != "sign":
            raise missing_sign(before, after)
        if before.is_sign("+", "-") and after.is_sign("+", "-"):
            raise FormulaError(f"{as_text(tokens)} has two signs in a row.")
        if after.is_sign("."):
            raise FormulaError(f"the . has no meaning in {as_text(tokens)}.")
    tokens = _with_comparisons_first(tokens)
    text = " ".join(t.text if t.kind == "sign" else f"t{at}" for at, t in enumerate(tokens))
    try:
        tree = ast.parse(text, mode="eval").body
        tidy = ast.unparse(tree)
        tidy = tidy.replace(" ** ", "^") if any(token.is_caret for token in tokens) else tidy
        name = re.sub(r"t(\d+)", lambda match: tokens[int(match[1])].text, tidy)
        check_operators(tree, name)
        return Atom(name, _RestoreWords(tokens).visit(tree))
    except (SyntaxError, RecursionError):
        hint = POWER if "**" in text else "Check its signs and commas."
        raise FormulaError(
            f"{as_text(tokens)} is not arithmetic that can be read. {hint}"
        ) from None


def _with_comparisons_first(tokens: FormulaTokens) -> list[FormulaToken]:
    """Return `a > 1 & b < 2` as `(a > 1) & (b < 2)`, as R reads it and Python does not."""
    opening, closing = FormulaToken("sign", "("), FormulaToken("sign", ")")
    parts, result = split(tokens, ",", "=", "&", "|"), list[FormulaToken]()
    for (sign, part), next_sign in zip(parts, [*(s for s, _ in parts[1:]), ""], strict=True):
        inner, at = list[FormulaToken](), 0
        while at < len(part):
            end = end_of(part, at)
            inside = _with_comparisons_first(part[at + 1 : end - 1]) if end > at + 1 else None
            inner += [part[at]] if inside is None else [part[at], *inside, part[end - 1]]
            at = end
        is_joined = {sign, next_sign} & {"&", "|"} and len(split(part, *_COMPARISONS)) > 1
        result += [FormulaToken("sign", sign)] if sign else []
        result += [opening, *inner, closing] if is_joined else inner
    return result


class _RestoreWords(ast.NodeTransformer):
    """Puts the user's words back in the place of their stand-ins."""

    def __init__(self, tokens: FormulaTokens) -> None:
        self._tokens = tokens

    def _token(self, stand_in: str) -> FormulaToken:
        return self._tokens[int(stand_in[1:])]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        token = self._token(node.id)
        if token.kind == "number":
            return ast.Constant(int(token.text) if token.text.isdigit() else float(token.text))
        if token.kind == "text":
            return ast.Constant(token.text[1:-1])
        if token.kind == "name" and token.text in _CONSTANTS:
            return ast.Constant(_CONSTANTS[token.text])
        return column_node(token.text)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not isinstance(node.func, ast.Name) or self._token(node.func.id).kind != "name":
            raise FormulaError(
                f"in {as_text(self._tokens)}, a sign such as * is missing before a (."
            )
        if any(keyword.arg is None for keyword in node.keywords):
            raise SyntaxError
        keywords = [
            ast.keyword(self._token(keyword.arg or "").text, self.visit(keyword.value))
            for keyword in node.keywords
        ]
        function = ast.Name(self._token(node.func.id).text, ast.Load())
        return ast.Call(function, [*map(self.visit, node.args)], keywords)
