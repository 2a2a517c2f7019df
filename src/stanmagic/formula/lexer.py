"""A formula's words and signs, and the expressions in it, such as `log(x + 1)`."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from stanmagic.data.sources.arithmetic import check_operators
from stanmagic.data.sources.rowwise import column_node
from stanmagic.errors import StanError

MAX_LENGTH, MAX_DEPTH = 20_000, 30
FORM = "It has the form y ~ x + (1 | group), with backticks around a name that has spaces."
POWER = "For a power write I(x**2) or poly(x, 2)."
COUNTS = "For counts out of a total write prop(successes, trials)."

_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)` | (?P<text>'[^'\\]*'|"[^"\\]*")
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>[^\s!-@\[-^`{-~][^\s!-\-/:-@\[-^`{-~]*)
    | (?P<sign>\*\*|//|\|\||[<>=!]=|%in%|[-+*/:|&~<>=%,()\[\]{}]) | (?P<stray>\S) )""",
    re.VERBOSE,
)
_STRAY = {
    "^": POWER + " For interactions up to some order write (a + b + c)**2.",
    ".": "Name each predictor.",
    "$": "Name a column by itself, with no dataframe in front.",
    **dict.fromkeys("`'\"", "It is never closed."),
}
_PAIRS = {"(": ")", "[": "]", "{": "}"}
_CONSTANTS = {"True": True, "False": False, "None": None}


@dataclass(frozen=True)
class Token:
    kind: Literal["quoted", "text", "number", "name", "sign"]
    text: str

    def is_sign(self, *signs: str) -> bool:
        return self.kind == "sign" and self.text in signs

    def __str__(self) -> str:
        return f"`{self.text}`" if self.kind == "quoted" else self.text


Tokens = Sequence[Token]


class Misread(StanError):
    """What is wrong with a part of a formula. `parse` says which formula."""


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
        """The same for the same expression, however it was spaced and quoted."""
        return ast.dump(self.tree)


def tokenise(formula: str) -> list[Token]:
    tokens = []
    for found in _TOKEN.finditer(formula.rstrip()):
        kind = found.lastgroup or ""
        if kind == "stray":
            hint = _STRAY.get(found[kind], "Put backticks around a name that has it.")
            raise Misread(f"{found[kind]} has no meaning there. {hint}")
        tokens.append(Token(kind, found[kind]))  # type: ignore[arg-type]
    return tokens


def check_brackets(tokens: Tokens) -> None:
    at = 0
    while at < len(tokens):
        if tokens[at].is_sign(*_PAIRS.values()):
            raise Misread(f"the {tokens[at]} after {written(tokens[:at])} closes nothing.")
        at = end_of(tokens, at)


def end_of(tokens: Tokens, start: int) -> int:
    """The place after a token, or after the bracket that closes it."""
    waiting: list[str] = []
    for at in range(start, len(tokens)):
        if tokens[at].is_sign(*_PAIRS):
            waiting.append(_PAIRS[tokens[at].text])
        elif waiting and tokens[at].is_sign(*_PAIRS.values()) and waiting.pop() != tokens[at].text:
            break
        if len(waiting) > MAX_DEPTH:
            raise Misread(f"its brackets are nested over {MAX_DEPTH} deep.")
        if not waiting:
            return at + 1
    raise Misread(f"a bracket in {written(tokens[start:])} is never closed.")


def split(tokens: Tokens, *signs: str) -> list[tuple[str, Tokens]]:
    """The parts between these signs, outside any bracket, each with the sign before it."""
    parts, sign, start, at = [], "", 0, 0
    while at < len(tokens):
        if tokens[at].is_sign(*signs):
            parts.append((sign, tokens[start:at]))
            sign, start = tokens[at].text, at + 1
        at = end_of(tokens, at)
    return [*parts, (sign, tokens[start:])]


def written(tokens: Tokens) -> str:
    return re.sub(r"(?<=[(\[]) | (?=[)\],])|(?<=\w) (?=[(\[])", "", " ".join(map(str, tokens)))


def missing_sign(before: Token, after: Token) -> Misread:
    names = f" If they are one name, write `{before} {after}`."
    return Misread(
        f"nothing joins {before} and {after}. Put a sign such as + between them."
        + names * ({before.kind, after.kind} <= {"name", "number"})
    )


def with_atoms(tokens: Tokens) -> list[Token | Atom]:
    """Each column and each call as an Atom, among the signs and numbers that join them."""
    found: list[Token | Atom] = []
    at = 0
    while at < len(tokens):
        token, end = tokens[at], at + 1
        if token.is_sign("{"):
            end = end_of(tokens, at)
            inside = tokens[at + 1 : end - 1]
            found.append(
                atom([Token("name", "I"), Token("sign", "("), *inside, Token("sign", ")")])
            )
        elif token.kind in ("name", "quoted"):
            if token.kind == "name" and end < len(tokens) and tokens[end].is_sign("("):
                end = end_of(tokens, end)
            found.append(atom(tokens[at:end]))
        else:
            found.append(token)
        at = end
    return found


def atom(tokens: Tokens) -> Atom:
    """Python gives the precedence. It sees only stand-ins for the user's words."""
    for before, after in pairwise(tokens):
        ends = before.kind != "sign" or before.is_sign(*_PAIRS.values())
        if ends and after.kind != "sign":
            raise missing_sign(before, after)
        if before.is_sign("+", "-") and after.is_sign("+", "-"):
            raise Misread(f"{written(tokens)} has two signs in a row.")
    text = " ".join(t.text if t.kind == "sign" else f"t{at}" for at, t in enumerate(tokens))
    try:
        tree = ast.parse(text, mode="eval").body
        name = re.sub(r"t(\d+)", lambda found: tokens[int(found[1])].text, ast.unparse(tree))
        check_operators(tree, name)
        return Atom(name, _Words(tokens).visit(tree))
    except (SyntaxError, RecursionError):
        hint = POWER if "**" in text else "Check its signs and commas."
        raise Misread(f"{written(tokens)} is not arithmetic that can be read. {hint}") from None


class _Words(ast.NodeTransformer):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def _token(self, stand_in: str) -> Token:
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
            raise Misread(f"in {written(self._tokens)}, a sign such as * is missing before a (.")
        if any(each.arg is None for each in node.keywords):
            raise SyntaxError
        keywords = [
            ast.keyword(self._token(each.arg or "").text, self.visit(each.value))
            for each in node.keywords
        ]
        function = ast.Name(self._token(node.func.id).text, ast.Load())
        return ast.Call(function, [*map(self.visit, node.args)], keywords)
