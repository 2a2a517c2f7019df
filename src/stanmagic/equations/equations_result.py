"""A model's equations, and their forms as LaTeX and as Markdown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from stanmagic.equations.maths import Maths, sign, text
from stanmagic.lang import Statement
from stanmagic.markdown_text import code, code_block
from stanmagic.presentation import HasHtml

_WIDEST = 50  # Roughly in letters. A longer row is broken.


@dataclass(frozen=True)
class Equation:
    source: Statement  # What it was written from.
    left: Maths
    relation: Maths
    right: tuple[Maths, ...]  # The pieces between which a long line may break.
    conditions: tuple[Maths, ...] = ()  # The ranges of its indexes, and when it holds.

    def latex_rows(self) -> Iterator[str]:
        lines = [self.relation + self.right[0]]
        for piece in self.right[1:]:
            if lines[-1].width + piece.width > _WIDEST:
                lines.append(sign(r"\quad {}", ""))
            lines[-1] += piece
        if conditions := sign(r",\; ", ",").join(self.conditions):
            if lines[-1].width + conditions.width > _WIDEST:
                lines.append(Maths())
            lines[-1] += sign(r" \qquad ", "") + conditions
        lefts = [self.left.latex, *[""] * (len(lines) - 1)]
        return (f"{left} &{line.latex}" for left, line in zip(lefts, lines, strict=True))


@dataclass(frozen=True)
class Section:
    title: str
    equations: Sequence[Equation] = ()
    code: Sequence[str] = ()  # Lines of Stan.

    def aligned(self) -> str:
        return " \\\\\n".join(row for equation in self.equations for row in equation.latex_rows())


@dataclass(frozen=True)
class Remark:
    """A sentence of ours, which may be followed by a list of the user's own words."""

    sentence: str
    words: tuple[str, ...] = ()

    def written(self, quote: Callable[[str], str]) -> str:
        quoted = ", ".join(quote(word) for word in self.words if word)
        return f"{self.sentence} {quoted}." if self.words else self.sentence


@dataclass(frozen=True, repr=False)
class Equations(HasHtml):
    """A model as mathematics. A notebook shows it typeset.

    Attributes
    ----------
    latex : str
        The same, to paste into a LaTeX document that uses the package amsmath.
    """

    sections: Sequence[Section]
    remarks: Sequence[Remark]

    @property
    def latex(self) -> str:
        parts = []
        for section in self.sections:
            rows = section.aligned() or " \\\\\n".join(map(_code_row, section.code))
            parts.append(
                f"\\noindent\\textbf{{{section.title}}}\n\\begin{{align*}}\n{rows}\n\\end{{align*}}"
            )
        for remark in self.remarks:
            words = remark.written(lambda word: f"${text(word, 'texttt').latex}$")
            parts.append(f"\\noindent {words}")
        return "\n\n".join(parts) + "\n"

    def _repr_latex_(self) -> str:
        return self.latex

    def _repr_markdown_(self) -> str:
        parts = []
        for section in self.sections:
            parts.append(f"**{section.title}**")
            if section.equations:
                parts.append(f"$$\n\\begin{{aligned}}\n{section.aligned()}\n\\end{{aligned}}\n$$")
            else:
                parts.append(code_block("\n".join(section.code)))
        return "\n\n".join([*parts, *(remark.written(code) for remark in self.remarks)])

    def __repr__(self) -> str:
        return self.latex


def _code_row(line: str) -> str:
    indent = len(line) - len(line.lstrip())
    return "&" + r"\quad " * (indent // 2) + text(line.strip(), "texttt").latex
