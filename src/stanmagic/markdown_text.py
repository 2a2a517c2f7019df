"""Puts the user's own text into Markdown, where it stays text."""

import re


def code(text: str) -> str:
    """Return the text as a code span, which no backtick in it can end."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def plain(text: str) -> str:
    """Return a sentence of ours with Markdown's marks escaped. A label needs `code` instead."""
    return re.sub(r"[\\`*_\[\]<>&$~]", r"\\\g<0>", " ".join(text.split()))


def code_block(text: str) -> str:
    """Return lines of text between fences, which no backtick in them can end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
