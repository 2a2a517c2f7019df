"""Turns syntax that Stan has removed into current syntax with the same meaning."""

from stanmagic.lang.includes import refuse_if_too_long
from stanmagic.lang.statement_parser import parse
from stanmagic.lang.tokens import scan
from stanmagic.lang.upgrading.changes import Change
from stanmagic.lang.upgrading.old_statements import upgrade_tree
from stanmagic.lang.upgrading.renames import reserved_renames

__all__ = ["Change", "reserved_renames", "upgrade", "upgrade_tree"]


def upgrade(source: str) -> tuple[str, tuple[Change, ...]]:
    """Rewrite a Stan program in current syntax, keeping its comments, layout and line numbers.

    Parameters
    ----------
    source : str
        The text of a program. Its ``#include`` lines are left alone, and their files are not read.

    Returns
    -------
    code : str
        The program in current syntax. It is `source` itself if nothing was out of date.
    changes : tuple of Change
        Each change in reading order, with its `location`, the `old` and `new` text, and a `reason`.

    Raises
    ------
    CompileError
        If the text has a character that Stan cannot read, or is too long or too deeply nested.

    Examples
    --------
    >>> from stanmagic.lang import upgrade
    >>> code, changes = upgrade("data { int N; real y[N]; }")
    >>> code
    'data { int N; array[N] real y; }'
    >>> changes[0].old, changes[0].new
    ('real y[N]', 'array[N] real y')
    """
    refuse_if_too_long(len(source))
    tokens, hash_comments = scan(source)
    edits = upgrade_tree(parse([token for token in tokens if token.kind != "include"]))
    return edits.main_text(), edits.changes_with(hash_comments)
