"""Turns a cell whose magic is miswritten or misplaced into a call that gives our own error.

Left alone, such a cell gets a SyntaxError from Python, or "not found" from IPython.
"""

import ast
import re
import warnings
from collections.abc import Collection
from difflib import get_close_matches

from IPython.core.inputtransformer2 import TransformerManager

_NOT_FIRST = (
    "%%stan must be the very first line of its cell, with only the program below it. Move what is "
    "above it to another cell."
)
_MISSPELT = "Did you mean %%stan? It has two percent signs, then stan in lower case, with no space."
LINE_MAGICS = ("stan_sample", "stan_glm", "stan_sbc", "stan_compare", "stan_hmc", "stan_doctor")
_MAGICS = "get_ipython().magics_manager.registry['StanMagics']"
_BLOCK = r"\b(?:functions|data|parameters|model|quantities)\s*\{"
_MODEL_LINE = re.compile(r"^[ \t]*(%+ ?|)(?i:stan)(?![\w?(.-])([^=\n]*|.*--.*)$", re.M)
_PROGRAM = re.compile(rf"(?:\s|//.*|#.*|/\*[\s\S]*?\*/)*+(?:transformed |generated )?{_BLOCK}")
_CALL = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<target>[\w.\[\]\"']+) *(?P<sign>=|<-) *)?"
    r"(?P<percent>%* ?)(?P<name>[A-Za-z]\w*(?:[.-]\w+)*)(?P<rest>.*)"
)
_OTHER_NAMES = {"stan_fit": "stan_sample", "stan_run": "stan_sample", "stan_lm": "stan_glm"}
_OTHER_NAMES |= {"stan_glmer": "stan_glm", "stan_lmer": "stan_glm", "stan_sampling": "stan_sample"}


def catch_slips(lines: list[str], registered: Collection[str]) -> list[str]:
    """Return a cell's lines, with a refusal in place of a slip. Any other cell is unchanged."""
    cell = "".join(lines)
    if refusal := _misplaced_program(cell):
        return [f"{_MAGICS}.{refusal}\n"]
    for at, line in enumerate(lines):
        if "stan" in line.lower() and (refusal := _miswritten_magic(line, registered)):
            changed = [*lines[:at], refusal, *lines[at + 1 :]]
            if _is_statement(changed, at):
                return changed
    return lines


def _misplaced_program(cell: str) -> str | None:
    first, _, body = cell.partition("\n")
    if re.match(r"%%stan(\s|$)", first) and not body.strip():
        return f"refuse_without_program({first.removeprefix('%%stan')!r})"
    if re.match(r"%%stan(\s|$)", first) or not re.search(_BLOCK, cell):
        return None
    magic = _MODEL_LINE.search(cell)
    is_for_another_magic = first.startswith("%%") and not (magic and magic.start() == 0)
    if is_for_another_magic:
        return None
    if magic and re.search(_BLOCK, cell[magic.end() :]):
        is_first = magic.start() == 0 and bool(magic[1])
        refusal = f"refuse_misplaced({magic[2]!r}, {_NOT_FIRST if magic.start() else _MISSPELT!r})"
        return refusal if is_first or not _parsed(cell) else None
    return "refuse_unmarked()" if _PROGRAM.match(cell) else None


def _miswritten_magic(line: str, registered: Collection[str]) -> str | None:
    """Return the statement that refuses this line, if it is one of our magics with a slip."""
    call = _CALL.fullmatch(line.rstrip())
    if call is None or call["rest"].startswith("?"):
        return None
    name, percent, rest = call["name"], call["percent"], call["rest"]
    if name == "stan" and (second := re.match(r" +(sample|glm|sbc|compare|hmc)\b(?! *=)", rest)):
        name, rest = f"stan {second[1]}", rest[second.end() :]
    spelling = re.sub(r"[-. ]", "_", name.lower())
    close = get_close_matches(spelling, LINE_MAGICS, n=1, cutoff=0.85)
    meant = _OTHER_NAMES.get(spelling) or next(iter(close), None)
    if meant is None or (name != meant and name in registered):
        return None
    if not percent.strip():  # IPython runs a lone `stan_sample m df`, and Python may own the name.
        if not call["target"] or name != meant or _parsed(line.strip()):
            return None
        sentence = f"A magic starts with a percent sign: %{meant}."
    elif name != meant:
        sentence = f"There is no magic called %{name}. Did you mean %{meant}?"
    elif percent != "%":
        sentence = f"%{meant} has one percent sign, with no space after it."
    elif call["sign"] == "<-":
        sentence = "Python assigns with =, and not with <-."
    elif rest.startswith("("):
        sentence = "What follows a magic has no parentheses around it."
    elif rest[:1].strip():
        sentence = f"Only a space can follow %{meant}."
    else:
        return None
    targets = (call["target"],) if call["target"] else ()
    arguments = f"{meant!r}, {rest.strip()!r}, {sentence!r}, {targets!r}, locals()"
    return f"{call['indent']}{_MAGICS}.refuse_miswritten({arguments})\n"


def _parsed(cell: str) -> ast.Module | None:
    """Return the cell as Python, with its magics as calls, or None if it is not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gives them when the cell runs.
            return ast.parse(TransformerManager().transform_cell(cell))
    except (SyntaxError, ValueError):
        return None


def _is_statement(lines: list[str], at: int) -> bool:
    """Return whether a line is a statement, and not part of a string or of another statement."""
    tree = _parsed("".join(lines))
    refusal = ast.dump(ast.parse(lines[at].strip()).body[0])
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Expr)) if tree else ()
    return any(ast.dump(statement) == refusal for statement in statements)
