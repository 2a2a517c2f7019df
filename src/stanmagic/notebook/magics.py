"""The magics. Each parses its line, calls one Python function, assigns and displays."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import traitlets
from IPython.core import magic
from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from stanmagic import call_site
from stanmagic.command import MagicCall
from stanmagic.errors import StanError
from stanmagic.notebook import arguments, cell_progress, completion, display, paths, words
from stanmagic.notebook.cell_slips import catch_slips
from stanmagic.notebook.line_advice import LineAdviser, LineRules, Namespace
from stanmagic.notebook.magic_wrapper import as_typed_and_stoppable
from stanmagic.notebook.models import DEFAULT_NAME, Models, is_model, name_in
from stanmagic.notebook.sbc_magic import CalibrationMagics
from stanmagic.notebook.workflow import WorkflowMagics
from stanmagic.options import MODEL, PRESETS, SAMPLE, Table
from stanmagic.runs import Run
from stanmagic.stats.width import configure_prob, resolve_prob

if TYPE_CHECKING:
    from stanmagic.fit import Fit
    from stanmagic.model import Model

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
        self.adviser = LineAdviser(self.models)
        self.adviser.rules["stan_sample"] = LineRules(arguments.SAMPLE_OPTIONS, self._check_sample)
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
            self.refuse_without_program(line, call_site.magic_targets())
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

    def refuse_misplaced(self, line: str, message: str) -> NoReturn:
        """Refuse a cell that has a program, under a %%stan line that is mistyped or not first."""
        self.models.retire(name_in(line))  # Or its earlier program would be fitted in its place.
        raise StanError(message)

    def refuse_unmarked(self) -> NoReturn:
        """Refuse a cell that has a program and no %%stan line."""
        raise StanError(
            "This cell holds a Stan program, and Python cannot run that. Above it, add a first "
            "line that names the model:\n  %%stan my_model"
        )

    def refuse_without_program(self, line: str, targets: tuple[str, ...] = ()) -> NoReturn:
        """Refuse a %stan or %%stan line with no program below it. No model changes."""
        names = line.split()
        if "~" in line or targets or (names[1:] and is_model(self.namespace.get(names[0]))):
            sentence = "%%stan is for writing a model. To fit one, use %stan_sample."
            self.adviser.refuse("stan_sample", line, self.namespace, sentence, targets)
        raise StanError(
            "There is no program in this cell. To write a model, start a cell with %%stan and the "
            "model's name, and put the program on the lines below. To fit one, use %stan_sample."
        )

    def refuse_miswritten(
        self, magic: str, line: str, sentence: str, targets: tuple[str, ...], local_ns: Namespace
    ) -> NoReturn:
        """Refuse a line that is meant for `magic`, but does not call it."""
        self.adviser.refuse(magic, line, self.namespace | local_ns, sentence, targets)

    def _model_line(self, line: str, most: int) -> tuple[list[str], dict[str, Any]]:
        for word in filter(words.is_option, words.split(line)):
            name = word[2:].partition("=")[0].replace("-", "_")
            if name in arguments.SAMPLE_OPTIONS:
                raise StanError(
                    f"{arguments.flag(name)} does not belong on this line, which only names the "
                    "model. It goes on the %stan_sample line, in the next cell."
                )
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
        with self.adviser.advising("stan_sample", line, namespace):
            model, sources, options = self._read_sample_line(line, namespace)
            if not options.get("quiet"):
                display.prepare_for_report()
            fit = model.sample(*sources, **options)
        self.present(fit, f"stan_sample {line}", quiet=bool(options.get("quiet")))
        return fit

    def _read_sample_line(
        self, line: str, namespace: Namespace
    ) -> tuple[Model, list[Any], dict[str, Any]]:
        """Return the model, the sources and the keywords for `Model.sample`."""
        parsed = arguments.parse(line, arguments.SAMPLE_OPTIONS, namespace)
        model, sources = self.models.take(parsed.words, namespace)
        typed = [*self.models.implied(parsed.words, sources), *parsed.kept_for_rerun]
        options = self.with_defaults(parsed.options) | {
            "expressions": parsed.expressions,
            "namespace": namespace,
            "command": MagicCall(call_site.magic_targets(), "%stan_sample", tuple(typed)),
        }
        return model.current(), sources, options

    def _check_sample(self, line: str, namespace: Namespace) -> None:
        from stanmagic.fitting.sampling import plan_fit

        model, sources, options = self._read_sample_line(line, namespace)
        plan_fit(model, sources, options, lambda sampled: sampled.start_build())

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


def register(shell: InteractiveShell) -> None:
    earlier = shell.magics_manager.registry.get(StanMagics.__name__)
    if isinstance(earlier, StanMagics):  # %reload_ext
        return
    magics = StanMagics(shell)
    shell.register_magics(magics, WorkflowMagics(magics), CalibrationMagics(magics))
    shell.events.register("pre_run_cell", magics.before_cell)
    registered = shell.magics_manager.magics["line"]
    shell.input_transformers_cleanup.append(functools.partial(catch_slips, registered=registered))
    completion.install(shell.Completer, magics.models, shell.user_ns)
