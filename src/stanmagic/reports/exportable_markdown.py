"""Gives an output as Markdown, from which exports to PDF and Word make real tables."""

import re
from collections.abc import Sequence
from typing import Any

from markdownify import MarkdownConverter

from stanmagic.markdown_text import code_block

# All that has a meaning in Pandoc's Markdown, which can hold LaTeX, citations and Quarto's codes.
_MARKS = re.compile(
    r"""[\\`*_\[\]{}>&$~^@#|!:"'] | -(?=-) | (?<!\S)[-+](?=\s) | (?<=\d)[.)](?=\s) | (?<=\\)[()]""",
    re.VERBOSE,
)
_CELL_END, _ROW_END = "\x00", "\x01"
_PAGE_WIDTH = 64  # In letters, on Word's default page.
_PADDING, _WIDEST_COLUMN = 3, 36


class _Converter(MarkdownConverter):
    def escape(self, text: str, parent_tags: Any) -> str:
        text = re.sub(f"[{_CELL_END}{_ROW_END}]", " ", text)
        # nbconvert looks for tags before Pandoc reads the escapes.
        return _MARKS.sub(r"\\\g<0>", text).replace("<", "&lt;")

    def convert_b(self, el: Any, text: str, parent_tags: Any) -> str:
        if status := el.get("title"):  # LaTeX's fonts have no tick or cross.
            return f"\\[{status}\\]"
        return f"**{text.strip()}**" if text.strip() else ""

    def convert_pre(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"\n\n{code_block(text)}\n\n"

    def convert_td(self, el: Any, text: str, parent_tags: Any) -> str:
        return " ".join(text.split()) + _CELL_END

    def convert_tr(self, el: Any, text: str, parent_tags: Any) -> str:
        return text + _ROW_END

    def convert_table(self, el: Any, text: str, parent_tags: Any) -> str:
        rows = [row.split(_CELL_END)[:-1] for row in text.split(_ROW_END)[:-1]]
        first, *others = zip(*rows, strict=True)
        # Numbers cannot wrap, so a wide table of them goes on below, with its first column again.
        has_numbers = "sm-numbers" in el.parent.get("class", ())
        tables = [[first]]
        for column in others:
            is_full = sum(map(_width, [*tables[-1], column])) > _PAGE_WIDTH
            if has_numbers and is_full and len(tables[-1]) > 1:
                tables.append([first])
            tables[-1].append(column)
        return "".join(f"\n\n{_pipe_table(columns)}\n\n" for columns in tables)


def _width(column: Sequence[str]) -> int:
    shown = (re.sub(r"\\(.)|\*\*", r"\1", cell) for cell in column)
    return min(max(map(len, shown)), _WIDEST_COLUMN) + _PADDING


def _pipe_table(columns: Sequence[Sequence[str]]) -> str:
    """Pandoc shares the page among the columns as the dashes under the headings do."""
    header, *rows = zip(*columns, strict=True)
    dashes = ["-" * _width(column) for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, dashes, *rows])


def markdown_of(html: str) -> str:
    return str(_Converter().convert(html)).strip()
