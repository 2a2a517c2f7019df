"""Reads a program: the one way in to the rest of this package."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stanmagic.lang.build_text import BuildText, build_text
from stanmagic.lang.built_ins import BUILT_INS
from stanmagic.lang.includes import Includer
from stanmagic.lang.lifting import lift
from stanmagic.lang.promotions import promote
from stanmagic.lang.scopes import Scopes
from stanmagic.lang.statement_parser import Tree, parse
from stanmagic.lang.statements import BlockName, Declaration, Declare, ProgramBlock, Statement
from stanmagic.lang.tokens import Token, excerpt
from stanmagic.lang.upgrading import Change, reserved_renames, upgrade_tree
from stanmagic.location import Location

_THREADED = {name for name, function in BUILT_INS.items() if function.is_threaded}


@dataclass(frozen=True)
class Program:
    """A Stan program as read. Only stanc can say whether it is valid."""

    source: str  # As typed.
    code: str  # Upgraded, with the same lines, comments and layout.
    first_line: int
    included: Mapping[str, str] = field(hash=False)  # Each included file as typed, by name.
    changes: tuple[Change, ...] = field(compare=False, repr=False)
    declarations: tuple[Declaration, ...] = field(compare=False, repr=False)
    blocks: tuple[ProgramBlock, ...] = field(compare=False, repr=False)  # Upgraded.
    scopes: Scopes = field(compare=False, repr=False)  # The same, with each name made unique.
    tokens: Sequence[Token] = field(compare=False, repr=False)  # What the blocks' spans count.
    uses_threads: bool = field(compare=False, repr=False)
    plain: BuildText = field(compare=False, repr=False)
    lifted: BuildText = field(compare=False, repr=False)  # With its numbers as hidden data.
    # For a program that was rewritten to be read: its own text, and the form that Stan samples.
    rewritten_text: str = field(default="", repr=False)
    as_sampled: "Program | None" = field(default=None, compare=False, repr=False)
    before_imputing: "Program | None" = field(default=None, compare=False, repr=False)

    @property
    def as_written(self) -> "Program":
        """The user's own program, before any rewriting to impute or to read it."""
        program = self.before_imputing or self
        return program.as_sampled or program

    def declared(self, block: BlockName) -> tuple[Declaration, ...]:
        return tuple(variable for variable in self.declarations if variable.block == block)

    def statements(self, name: BlockName) -> tuple[Statement, ...]:
        """Return the top-level statements of a block. `walk` reaches those nested in them."""
        return tuple(s for block in self.blocks if block.name == name for s in block.body)

    def block_tokens(self, name: BlockName) -> list[Token]:
        """Return the tokens between the braces of a block."""
        spans = [block.inside for block in self.blocks if block.name == name]
        return [token for span in spans for token in self.tokens[span.start : span.stop]]

    def excerpt(self, location: Location) -> str:
        """Return the user's own line with its number, and a caret under the column."""
        if location.file is None:
            return excerpt(self.source, location, self.first_line)
        return excerpt(self.included[location.file], location)

    def with_tokens(self, tokens: Sequence[Token]) -> "Program":
        """Return a program that we made from this one. Its errors still show the user's text."""
        tree = parse(tokens)
        plain, lifted = _build_texts(tree)
        former_names = {d.name: d.former_name for d in self.declarations if d.former_name}
        return replace(
            self,
            code=plain.text,
            declarations=tuple(_declarations(tree, former_names)),
            blocks=tree.blocks,
            scopes=tree.scopes,
            tokens=tree.tokens,
            plain=plain,
            lifted=lifted,
            rewritten_text="",
            as_sampled=None,
            before_imputing=None,
        )

    def read_as(self, tokens: Sequence[Token]) -> "Program":
        """Return this program, to be analysed as `tokens`. Stan still samples it as it is."""
        other = self.with_tokens(tokens)
        sampled = self.as_sampled or self
        return replace(
            other,
            code=self.code,
            rewritten_text=other.code,
            as_sampled=sampled,
            before_imputing=self.before_imputing,
        )


def read_program(
    source: str,
    *,
    include_paths: Sequence[Path] = (),
    first_line: int = 1,
    included: Mapping[str, str] | None = None,
) -> Program:
    """Read and upgrade `source`, which starts on line `first_line` of its cell.

    `included` supplies the included files by name, in place of the disk. CompileError is raised
    only for a character that cannot be read, an include that cannot be had, and a limit of size
    or nesting. Any other mistake is passed on for stanc to report.
    """
    includer = Includer(include_paths, included)
    tokens, hash_comments = includer.expand(source, first_line)
    typed = parse(tokens)
    edits = upgrade_tree(typed)
    changes = edits.changes_with(hash_comments)
    tree = parse(edits.result()) if changes else typed
    plain, lifted = _build_texts(tree)
    former_names = {rename.name: word for word, rename in reserved_renames(typed).items()}
    return Program(
        source=source,
        code=edits.main_text() if changes else source,
        first_line=first_line,
        included=includer.texts,
        changes=changes,
        declarations=tuple(_declarations(tree, former_names)),
        blocks=tree.blocks,
        scopes=tree.scopes,
        tokens=tree.tokens,
        uses_threads=any(token.text in _THREADED for token in tokens),
        plain=plain,
        lifted=lifted,
    )


def _build_texts(tree: Tree) -> tuple[BuildText, BuildText]:
    """Return the text to build, and the same with its numbers lifted."""
    promoted = promote(tree)
    plain = build_text(promoted.tokens)
    return plain, lift(promoted) or plain


def _declarations(tree: Tree, former_names: Mapping[str, str]) -> Iterator[Declaration]:
    for block in tree.blocks:
        for statement in block.body:
            if isinstance(statement, Declare) and block.name:
                name, text = statement.value, statement.text
                former = former_names.get(name)
                yield Declaration(
                    name, statement.type, block.name, statement.location, text, former
                )
