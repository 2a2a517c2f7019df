"""A Stan program that stanc has accepted: its text, its build and its data."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from stanmagic import options
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.priors import without_prior
from stanmagic.docstrings import with_parameters
from stanmagic.errors import CompileError
from stanmagic.lang import BlockName, BuildText, Change, Program, read_program
from stanmagic.runtime import preload, progress
from stanmagic.runtime.stopping import stoppable
from stanmagic.toolchain import build, discovery, stanc
from stanmagic.toolchain.build import Build
from stanmagic.toolchain.compiler import CompilerRefused
from stanmagic.toolchain.slip_advice import explaining_slips
from stanmagic.transforms.faster.rewriting import with_cheaper_gradient
from stanmagic.transforms.imputing.imputed_program import imputed_program
from stanmagic.transforms.normalising.normal_form import normal_form
from stanmagic.transforms.replay import Replay, hidden_replay
from stanmagic.transforms.rewrites import implied_bounds
from stanmagic.transforms.skipping import skip_switch, with_skip_switch

if TYPE_CHECKING:
    from stanmagic.data import BoundData
    from stanmagic.engine import Compiled
    from stanmagic.formula.regression_model import Regression

FilePath = str | PathLike[str]
Names = str | Sequence[str] | None


class CheckedModel:
    """A program that stanc has accepted: all of a Model but `sample`, for the layers below it."""

    regression: Regression | None = None  # The formula's model, if this is its program.
    aliases: Mapping[str, str] = {}  # Variables that are built under other names.
    _path: Path | None = None
    _derives = True
    _rewrites = True
    _folders: Sequence[Path] = ()  # Where includes are found. Empty once they are no longer read.

    def __init__(
        self,
        code: str,
        *,
        include_paths: FilePath | Iterable[FilePath] = (),
        threads: bool = False,
        pedantic: bool = False,
        first_line: int = 1,
    ) -> None:
        """Check a Stan program. Its C++ is built when it is first needed, and cached.

        Parameters
        ----------
        code : str
            The text of the program. Old syntax is upgraded.
        include_paths : path or list of paths, optional
            Folders for `#include`, searched before the working folder.
        threads : bool, default False
            Build for `reduce_sum` from the start, and not when threads are first asked for.
        pedantic : bool, default False
            Add Stan's pedantic warnings to `warnings`.
        first_line : int, default 1
            The number that messages give to the program's first line.

        Raises
        ------
        CompileError
            If the program is not valid. The message gives the line as it was typed.

        Examples
        --------
        >>> stanmagic.Model("parameters { real mu; } model { mu ~ normal(0, 1); }")
        Stan model. Data: none. Parameters: mu.
        """
        if not isinstance(code, str) or (code.endswith(".stan") and "{" not in code):
            raise CompileError(
                "Model takes the text of a program. For a file, use Model.from_file."
            )
        self._folders = [*_absolute(include_paths), Path.cwd()]
        self.threads, self._pedantic = threads, pedantic
        read = partial(read_program, include_paths=self._folders, first_line=first_line)
        with explaining_slips(code, first_line, read):
            self._accept(read(code))

    def _accept(self, program: Program) -> None:
        if not program.plain.text:
            raise CompileError("The program is empty. Write it on the lines below %%stan.")
        self.warnings = (
            *stanc.check(program, self._pedantic),
            *implied_bounds.notes(graph_of(program)),
        )
        self.program = normal_form(program)
        self._forget_build()

    def _forget_build(self) -> None:
        vars(self).pop("_text_and_replay", None)
        vars(self).pop("build_text", None)
        vars(self).pop("_program_as_built", None)

    @classmethod
    @options.takes(options.MODEL, path="The file, in UTF-8. `#include` also looks in its folder.")
    def from_file(
        cls,
        path: FilePath,
        *,
        include_paths: FilePath | Iterable[FilePath] = (),
        threads: bool = False,
        pedantic: bool = False,
        first_line: int = 1,
    ) -> Self:
        """Check the Stan program in a file.

        Sampling reads the file and its includes again, so an edit to one of them is never missed.

        Returns
        -------
        Model
            The checked program, not yet built.

        Examples
        --------
        >>> Path("mean.stan").write_text("parameters { real mu; } model { mu ~ normal(0, 1); }")
        >>> stanmagic.Model.from_file("mean.stan")
        """
        path = Path(path).expanduser().absolute()
        folders = [*_absolute(include_paths), path.parent]
        model = cls(
            _read_text(path),
            include_paths=folders,
            threads=threads,
            pedantic=pedantic,
            first_line=first_line,
        )
        model._path = path
        return model

    @classmethod
    def unchecked(cls, program: Program, threads: bool = False, derives: bool = True) -> Self:
        """Return the model of a program that stanc accepted earlier. This needs no CmdStan.

        Unless it `derives`, it is built with no replay.
        """
        model = cls.__new__(cls)
        model.program = normal_form(program) if derives else program
        model.threads, model.warnings = threads, ()
        model._derives = derives
        return model

    @classmethod
    def like(cls, other: CheckedModel) -> Self:
        """Return a model of the same program, with no tie to files and nothing worked out yet."""
        model = cls.unchecked(other.program, other.threads)
        return model.with_regression(other.regression) if other.regression else model

    @classmethod
    def of_regression(cls, regression: Regression) -> Self:
        """Return the model of a formula."""
        return cls.unchecked(read_program(regression.code)).with_regression(regression)

    def with_regression(self, regression: Regression) -> Self:
        """Return the model, known to be this formula's. It is built with no column's name in it."""
        from stanmagic.formula.regression_model import aliases

        # A program that is seldom sampled gains nothing from a rewrite, and builds sooner without.
        model = self.as_written() if regression.has_faster_form else copy.copy(self)
        model.regression = regression
        model.aliases = aliases(regression.code, regression.anonymous.code)
        return model

    def for_data(self, data: BoundData) -> Self:
        """Return the model that samples these data: itself, or one that imputes their gaps."""
        program, gaps = self.program.before_imputing or self.program, data.encoder.gaps
        if {own.slots for own in gaps} - graph_of(program).declared("data"):
            program = imputed_program(program, gaps)
        if program == self.program:
            return self
        model = copy.copy(self)
        model.program = program
        model._forget_build()
        return model

    @property
    def _reads_files(self) -> bool:
        return bool(self._folders and (self._path or self.program.included))

    def _source_now(self) -> str:
        return _read_text(self._path) if self._path else self.program.source

    def current(self) -> Self:
        """Catch up with edits to the files, and return a model that later edits will not change."""
        if not self._reads_files:
            return self
        if self._path and not self._path.exists():
            progress.announce(f"{self._path} is gone, so the text read from it earlier is used.")
        else:
            self._read_again()
        snapshot = copy.copy(self)
        snapshot._folders = ()
        return snapshot

    def texts_on_disk(self) -> tuple[str, ...]:
        """Return the texts that sampling would now read from files, or why it cannot."""
        if not self._reads_files:
            return ()
        try:
            source = self._source_now()
            return source, *read_program(source, include_paths=self._folders).included.values()
        except CompileError as error:
            return (str(error),)

    def _read_again(self) -> None:
        source, first_line = self._source_now(), self.program.first_line
        read = partial(read_program, include_paths=self._folders, first_line=first_line)
        with explaining_slips(source, first_line, read):
            self._accept_if_edited(read(source))

    def _accept_if_edited(self, new: Program) -> None:
        old = self.program
        edited = [self._path.name] if self._path and new.source != old.source else []
        edited += [name for name, text in new.included.items() if old.included.get(name) != text]
        if edited:
            progress.announce(f"Read again after an edit: {', '.join(edited)}.")
            self._accept(new)
            for warning in self.warnings:
                progress.announce(warning)

    @property
    def code(self) -> str:
        """The program in current Stan. `source` is the program as typed."""
        return self.program.code

    @property
    def source(self) -> str:
        """The program as it was typed."""
        return self.program.source

    @property
    def changes(self) -> tuple[Change, ...]:
        """The old syntax that was upgraded."""
        return self.program.changes

    @cached_property
    def build_text(self) -> BuildText:
        """The text that is compiled: if stanc allows, with the replay, rewrites and hidden data."""
        text = self._text_and_replay[0]
        return text.with_aliases(self.aliases) if self.aliases else text

    @cached_property
    def _program_as_built(self) -> Program:
        if not self.aliases:
            return self.program
        tokens = [t._replace(text=self.aliases.get(t.text, t.text)) for t in self.program.tokens]
        return self.program.with_tokens(tokens)

    @property
    def replay(self) -> Replay | None:
        """The code that is added to the build to derive quantities from the model block, if any."""
        return self._text_and_replay[1]

    @cached_property
    def _text_and_replay(self) -> tuple[BuildText, Replay | None]:
        switch = skip_switch(self.program)

        def texts(program: Program, switches: dict[str, float]) -> list[BuildText]:
            """Return the text with its numbers lifted, and then without."""
            program = with_skip_switch(program, switch)
            switches = switches | ({switch: 0} if switch else {})
            return [
                replace(text, hidden_data=text.hidden_data | switches, skip_switch=switch)
                for text in dict.fromkeys([program.lifted, program.plain])
            ]

        if replay := self._derives and _replay_of(self.program):
            for text in texts(replay.program, {replay.switch: 0, replay.block: 1, replay.first: 0}):
                if accepted := self._rewritten(text) or (stanc.accepts(text.text) and text):
                    return accepted, replay
        lifted, *plain = texts(self.program.as_sampled or self.program, {})
        if rewritten := self._rewritten(lifted):
            return rewritten, None
        return lifted if not plain or stanc.accepts(lifted.text) else plain[0], None

    def _rewritten(self, text: BuildText) -> BuildText | None:
        """Return the text with a cheaper gradient, if there is one and stanc accepts it."""
        sampled = self.program.as_sampled or self.program
        rewritten = with_cheaper_gradient(sampled, text) if self._rewrites else None
        return rewritten if rewritten and stanc.accepts(rewritten.text) else None

    def as_written(self) -> Self:
        """Return the same model, to be built with its model block as it was written.

        It has the same log density, and its gradient may take longer.

        Returns
        -------
        Model
            A model with a build of its own.

        Examples
        --------
        >>> model.as_written()
        """
        model = copy.copy(self)
        model._rewrites = False
        model._forget_build()
        return model

    def start_build(self, threads: bool = False) -> Build:
        """Begin building in the background, unless that is done or under way. Return the build."""
        return build.start(self.build_text.text, self.threads or threads)

    def build(self) -> Path:
        """Build the program now, and not when it is first sampled.

        Builds are cached, so this returns at once for a program that was built before.

        Returns
        -------
        Path
            CmdStan's executable for the program, in the cache.

        Examples
        --------
        >>> model.build()
        """
        with stoppable():
            return self.compiled().path

    def compiled(self, building: Build | None = None) -> Compiled:
        """Wait for the build, or for the one that is given, and return what the engine runs."""
        building = building or self.start_build()
        try:
            path = building.wait(preload.import_next)
        except CompilerRefused:
            # What we added must never cost the user their fit.
            if self.build_text.rewrite_switch:
                self._rewrites = False
            elif self.replay:
                self._derives = False
            else:
                raise
            self._forget_build()
            return self._compiled_with(building.threads)
        from stanmagic.engine import Compiled, RewrittenBuild

        env, program, text = discovery.require().env, self.program, self.build_text
        parts = path, env, text, self._program_as_built, partial(_without_prior, program)
        if not text.rewrite_switch:
            return Compiled(*parts)
        as_written = partial(self.as_written()._compiled_with, building.threads)
        return RewrittenBuild(*parts, as_written=as_written)

    def _compiled_with(self, threads: bool) -> Compiled:
        return self.compiled(self.start_build(threads))

    @with_parameters(
        {name: option.help for name, option in (options.BINDING | options.IMPUTE).items()}
    )
    def bind(
        self,
        *sources: object,
        data: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        levels: Names = None,
        groups: Names = None,
        drop_missing: bool = False,
        impute: bool | Names = False,
        allow_nonfinite: Names = (),
        expressions: Mapping[str, str] | None = None,
        namespace: Mapping[str, object] | None = None,
    ) -> BoundData:
        """Convert data to what the data block declares, and check them.

        This needs no build. It raises a DataError if the data do not fit the block.

        Returns
        -------
        BoundData
            The values that Stan gets, with their labels. `sample` takes it as a source.

        Examples
        --------
        >>> model.bind(df).values["N"]
        """
        from stanmagic.data import bind

        program = self.program.before_imputing or self.program
        return bind(
            program.declared("data"),
            *(sources if data is None else (*sources, data)),
            columns=columns,
            levels=levels,
            groups=groups,
            drop_missing=drop_missing,
            impute=impute,
            allow_nonfinite=allow_nonfinite,
            expressions=expressions,
            namespace=namespace,
            program=program,
        )

    def __repr__(self) -> str:
        def names(block: BlockName) -> str:
            program = self.program.before_imputing or self.program
            return ", ".join(declared.name for declared in program.declared(block)) or "none"

        return f"Stan model. Data: {names('data')}. Parameters: {names('parameters')}."


def _without_prior(program: Program) -> list[str]:
    return without_prior(graph_of(program))


def _replay_of(program: Program) -> Replay | None:
    """Return the replay to hide in a program's build, or None if nothing can be derived."""
    factors = factors_of(graph_of(program))
    if not factors.can_derive:
        return None
    try:
        return hidden_replay(factors)
    except CompileError:  # With what we add, it is past a limit of nesting.
        return None


def _absolute(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    listed = [paths] if isinstance(paths, str | PathLike) else paths
    return [Path(path).expanduser().absolute() for path in listed]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CompileError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CompileError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
