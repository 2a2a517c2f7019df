"""The magics. Each parses its line, calls one Python function, assigns and displays."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import traitlets
from IPython.core import magic
from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from stanmagic import call_site
from stanmagic.command import MagicCall
from stanmagic.errors import StanError
from stanmagic.notebook import arguments, cell_progress, completion, display, paths
from stanmagic.notebook.magic_wrapper import as_typed_and_stoppable
from stanmagic.notebook.models import DEFAULT_NAME, Models, name_in
from stanmagic.notebook.sbc_magic import CalibrationMagics
from stanmagic.notebook.workflow import WorkflowMagics
from stanmagic.options import MODEL, PRESETS, SAMPLE, Table
from stanmagic.runs import Run
from stanmagic.stats.width import configure_prob, resolve_prob

if TYPE_CHECKING:
    from stanmagic.fit import Fit
    from stanmagic.model import Model

_MISPLACED = re.compile(r"(?:%stan|(?:\s*#.*\n)+\s*%%stan)(?![\w?-])(.*)\n([\s\S]*)")
_BLOCK = re.compile(r"\b(?:functions|data|parameters|model|quantities)\s*\{")
_FIRST_LINE = (
    "%%stan has two percent signs, and must be the very first line of its cell, with the program "
    "below it."
)
_TRAITS = {int: traitlets.Int, float: traitlets.Float, str: traitlets.Unicode, bool: traitlets.Bool}


def _default(kind: type, help_text: str) -> Any:
    trait: Any = _TRAITS[kind]
    return trait(None, allow_none=True, help=help_text).tag(config=True)


def _defaults(table: Table) -> dict[str, Any]:
    """Return a configurable trait for each option that %config can set."""
    return {
        name: _default(option.config, option.help)
        for name, option in table.items()
        if option.config
    }


class Probability(traitlets.Float):  # type: ignore[type-arg]
    """A trait that is checked when it is set.

    By the time a report needs it, a long fit is at stake.
    """

    def validate(self, obj: Any, value: Any) -> float:
        return resolve_prob(value)


@magic.magics_class
class StanMagics(magic.Magics):
    """Defaults for the magics: for example, `%config StanMagics.chains = 2`."""

    vars().update(_defaults(SAMPLE | MODEL))
    pedantic: bool | None
    widgets = _default(bool, "Make reports interactive (only when a person is watching).")
    prob = Probability(
        None, allow_none=True, help="The probability in each interval of a summary or report (0.9)."
    ).tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.namespace = shell.user_ns
        self.models = Models(shell.user_ns)
        self._blank_lines_above = 0
        self._saved: dict[tuple[str, str], str] = {}  # What --save wrote, by model and file.

    @traitlets.observe("prob")
    def _prob_changed(self, change: Any) -> None:
        configure_prob(change.new)

    def before_cell(self, info: ExecutionInfo) -> None:
        display.new_cell()
        # IPython drops these before we see the cell, but the editor counts them.
        text = info.raw_cell or ""
        self._blank_lines_above = text[: len(text) - len(text.lstrip())].count("\n")

    @magic.line_cell_magic
    @as_typed_and_stoppable
    @arguments.with_help(arguments.MODEL_LINE)
    def stan(self, line: str, cell: str | None = None) -> None:
        """Check the Stan program in this cell, and start building it.

        %%stan [NAME] [--include-paths a,b] [--threads] [--pedantic] [--save FILE [--overwrite]]

        Example::

            %%stan coin
            data { int N; array[N] int<lower=0, upper=1> heads; }
            parameters { real<lower=0, upper=1> p; }
            model { heads ~ bernoulli(p); }
        """
        from stanmagic.model import Model

        if cell is None:
            raise StanError(f"To fit a model, write %stan_sample. To write one: {_FIRST_LINE}")
        self.models.retire(name_in(line))
        names, options = self._model_line(line, most=1)
        first_line = self._blank_lines_above + 2
        self._define(names, functools.partial(Model, cell, first_line=first_line), options)

    @magic.line_magic
    @as_typed_and_stoppable
    @arguments.with_help(arguments.MODEL_LINE)
    def stanf(self, line: str) -> None:
        """Check the Stan program in a file, show it, and start building it.

        %stanf FILE [NAME] [--include-paths a,b] [--threads] [--pedantic] [--save FILE]

        Example::

            %stanf "my models/coin.stan" coin
        """
        from stanmagic.model import Model

        if line.strip():
            self.models.retire(name_in(line, place=1))
        names, options = self._model_line(line, most=2)
        if not names:
            raise StanError("%stanf needs a file: %stanf model.stan my_model")
        read = functools.partial(
            Model.from_file, arguments.path(names[0], self.namespace, "%stanf")
        )
        self._define(names[1:], read, options, show_code=True)

    def refuse_misplaced(self, line: str) -> None:
        """Refuse a cell that has a program, under a %%stan line that is mistyped or not first."""
        self.models.retire(name_in(line))  # Or its earlier program would be fitted in its place.
        raise StanError(f"Did you mean %%stan? {_FIRST_LINE}")

    def _model_line(self, line: str, most: int) -> tuple[list[str], dict[str, Any]]:
        parsed = arguments.parse(line, arguments.MODEL_OPTIONS, self.namespace)
        if extra := [*parsed.words[most:], *parsed.expressions]:
            raise StanError(
                f"{extra[0]} does not belong on this line. The program starts on the next line, "
                "data go on the %stan_sample line, and a path with spaces needs quotes."
            )
        return parsed.words, {"pedantic": bool(self.pedantic)} | parsed.options

    def _define(
        self,
        names: list[str],
        make: Callable[..., Model],
        options: dict[str, Any],
        show_code: bool = False,
    ) -> None:
        from stanmagic.reports.model_cell import model_html, model_text

        name, target = (*names, DEFAULT_NAME)[0], options.pop("save", None)
        overwrite = options.pop("overwrite", False)
        model, build = self.models.define(name, lambda: make(**options))
        display.show(model_html(model, name, show_code), model_text(model, name, show_code))
        display.show_folded_diagram(model)
        cell_progress.follow_in_background(build)
        display.prepare_while_idle()
        if target:
            key = name, os.path.realpath(target)
            replaceable = [model.code, model.source, self._saved.get(key, "")]
            paths.save_program(target, model.code, None if overwrite else replaceable)
            self._saved[key] = model.code

    @magic.line_magic
    @magic.needs_local_scope
    @as_typed_and_stoppable
    @arguments.with_help(SAMPLE)
    def stan_sample(self, line: str, local_ns: dict[str, Any] | None = None) -> Fit | Run:
        """Bind data to a model, draw from its posterior, and show the checks.

        %stan_sample [MODEL] [SOURCE ...] [VAR=EXPR ...] [options]

        A SOURCE is a dataframe, a dict or a JSON file. With none, notebook variables are used.

        Example::

            fit = %stan_sample radon df y=np.log(activity + 0.1) x=floor --seed 1
        """
        namespace = self.namespace | (local_ns or {})
        parsed = arguments.parse(line, arguments.SAMPLE_OPTIONS, namespace)
        model, sources = self.models.take(parsed.words, namespace)
        model = model.current()
        _refuse_options_as_data(parsed, model)
        options = self.with_defaults(parsed.options)
        if not options.get("quiet"):
            display.prepare_for_report()
        typed = [*self.models.implied(parsed.words, sources), *parsed.kept_for_rerun]
        fit = model.sample(
            *sources,
            expressions=parsed.expressions,
            namespace=namespace,
            command=MagicCall(call_site.magic_targets(), "%stan_sample", tuple(typed)),
            **options,
        )
        self.present(fit, f"stan_sample {line}", quiet=bool(options.get("quiet")))
        return fit

    def with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the options with the %config defaults filled in."""
        # A preset on the line outranks a configured number of chains or iterations.
        outranked = PRESETS.get(options.get("preset", ""), {})
        names = [n for n in self.trait_names(config=True) if n in arguments.SAMPLE_OPTIONS]
        return {name: getattr(self, name) for name in names if name not in outranked} | options

    def present(self, fit: Fit | Run, line: str, quiet: bool) -> None:
        """Show the fit's report. If `quiet`, print only one line, and only if there is trouble."""
        if isinstance(fit, Run):  # It shows its own progress, and then the report.
            return
        if not quiet:
            display.show_fit(fit)
        elif not fit.checks.ok:
            troubles = ", ".join(name for name, check in fit.checks.items() if check.is_trouble)
            verdict = fit.checks.verdict.partition(".")[0]
            print(f"{verdict} ({troubles}; see .checks): %{line.strip()}")
        display.mark_returned(fit, shown=not quiet)

    @magic.line_magic
    @as_typed_and_stoppable
    def stan_doctor(self, line: str) -> None:
        """Say what is installed and where, and test it with a tiny fit.

        Example::

            %stan_doctor
        """
        from stanmagic.doctor import examine

        for text in examine():
            print(text, flush=True)


def _refuse_options_as_data(parsed: arguments.Arguments, model: Model) -> None:
    declared = {declaration.name for declaration in model.program.declared("data")}
    for name, text in parsed.expressions.items():
        if name in arguments.SAMPLE_OPTIONS and name not in declared:
            raise StanError(f"{name} is not data. Did you mean {arguments.flag(name)} {text}?")


def _catch_misplaced_stan(lines: list[str]) -> list[str]:
    """Return a mistyped %%stan cell as a line that gets our own error, and not a SyntaxError."""
    match = _MISPLACED.match("".join(lines))
    if not (match and _BLOCK.search(match[2])):
        return lines
    magics = f"get_ipython().magics_manager.registry[{StanMagics.__name__!r}]"
    return [f"{magics}.refuse_misplaced({match[1]!r})\n"]


def register(shell: InteractiveShell) -> None:
    earlier = shell.magics_manager.registry.get(StanMagics.__name__)
    if isinstance(earlier, StanMagics):  # %reload_ext
        return
    magics = StanMagics(shell)
    shell.register_magics(magics, WorkflowMagics(magics), CalibrationMagics(magics))
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.input_transformers_cleanup.append(_catch_misplaced_stan)
    completion.install(shell.Completer, magics.models, shell.user_ns)
