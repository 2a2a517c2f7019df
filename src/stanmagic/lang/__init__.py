"""Reads Stan text: its syntax tree, scopes and types, old syntax, and numbers that can be data."""

from stanmagic.lang.build_text import BuildText
from stanmagic.lang.expressions import Expression
from stanmagic.lang.program import Program, read_program
from stanmagic.lang.statements import BlockName, Declaration, StanType, Statement, walk
from stanmagic.lang.upgrading import Change, upgrade
from stanmagic.location import Location

__all__ = [
    "BlockName",
    "BuildText",
    "Change",
    "Declaration",
    "Expression",
    "Location",
    "Program",
    "StanType",
    "Statement",
    "read_program",
    "upgrade",
    "walk",
]
