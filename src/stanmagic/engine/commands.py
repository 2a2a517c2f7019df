"""CmdStan's command lines. Each function returns the arguments for one kind of process.

cmdstanpy writes the part for each method that it offers. Every file is named relative to the
run's folder, so that it does not matter what characters the folder's path holds.
"""

from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from cmdstanpy import cmdstan_args

from stanmagic.engine.run_result import DIGITS
from stanmagic.engine.settings import SIMULATE, Settings
from stanmagic.options import MOST_CHAINS

DATA_FILE, POINTS_FILE = "data.json", "points.json"
NEWTON_FILE, CURVATURE_FILE, PROBE_FILE = "newton.csv", "curvature.json", "probe.csv"
_PATHS = 4  # Of Pathfinder.
_START_DRAWS = 11  # From a path, among which a chain's start is chosen.
_ALL_DIGITS = 17  # For a point that is read back, which may be all but on a bound.
_NEWTON_STEPS = 200
_SLOWEST_REFRESH = 100  # Iterations between two reports of progress.
_EXACT_GAMMA = 0.25  # How firmly the step size is pulled towards its guess. Stan's own is 0.05.
# Stan's first step is a thousandth of the gradient, which leaps far past the mode when the data are
# large. Its relative tolerances can then stop it a standard error short.
_CAREFUL: dict[str, Any] = {
    "algorithm": "lbfgs",
    "init_alpha": 1e-10,
    "tol_rel_obj": 10,
    "tol_rel_grad": 1000,
}


class Adaptation(Enum):
    """What Stan adapts during a process's warmup iterations."""

    NONE = auto()
    STEP_SIZE = auto()
    EXACT_STEP_SIZE = auto()  # It moves gently from a good guess, and so meets adapt_delta closely.
    ROUND = auto()  # The step size, with no draws after it. Each iteration is written for us.
    ALL = auto()  # Stan's own warmup: the metric and the step size.


# Stan pulls the step size towards ten times the one that it is given. A normal posterior can take
# 1.3 times our guess. With 2 times, others diverge no more often than after Stan's own warmup.
_SHARE_OF_GUESS = {Adaptation.EXACT_STEP_SIZE: 0.13, Adaptation.STEP_SIZE: 0.2}


def draws_file(chain: int) -> str:
    return f"draws-{chain}.csv"


def mode_file(search: int) -> str:
    return f"mode-{search}.csv"


def path_file(chain: int) -> str:
    return f"path-{chain}.csv"


def inits_file(chain: int) -> str:
    return f"inits-{chain}.json"


def metric_file(chain: int) -> str:
    return f"metric-{chain}.json"


def diagnostic_file(output: Path) -> Path:
    """Return where a chain writes its unconstrained draws and their gradients."""
    return output.with_name(f"{output.stem}-unconstrained.csv")


def adapted_file(output: Path) -> Path:
    """Return where Stan writes the metric and the step size that its warmup ended with."""
    return output.with_name(f"{output.stem}_metric.json")


def sample(
    settings: Settings, chain: int, updates: int, adaptation: Adaptation, has_metric: bool = False
) -> list[str]:
    """Run one chain, which says `updates` times how far it has come."""
    simulates, adapts = settings.method == SIMULATE, adaptation is not Adaptation.NONE
    if is_round := adaptation is Adaptation.ROUND:
        settings = replace(settings, iter_sampling=0, thin=1)
    step_size, is_exact = settings.step_size, adaptation is Adaptation.EXACT_STEP_SIZE
    # With no window for the metric, the whole warmup is the buffer in which the step size adapts.
    windows: dict[str, Any] = {
        "adapt_init_phase": 0,
        "adapt_metric_window": 0,
        "adapt_step_size": settings.iter_warmup,
    }
    method = cmdstan_args.SamplerArgs(
        iter_warmup=0 if simulates else settings.iter_warmup,
        iter_sampling=settings.iter_sampling,
        save_warmup=is_round,
        thin=settings.thin,
        fixed_param=simulates,
        max_treedepth=settings.max_treedepth if settings.method == "nuts" else None,
        metric_type=settings.stans_metric,
        metric_file=metric_file(chain) if has_metric else None,
        step_size=step_size and step_size * _SHARE_OF_GUESS.get(adaptation, 1),
        adapt_engaged=adapts,
        adapt_delta=settings.adapt_delta if adapts else None,
        **(windows if adapts and adaptation is not Adaptation.ALL else {}),
    ).compose(0, [])
    # Some versions of cmdstanpy always ask for it, and others never. A dense one is slow to write.
    method = [word for word in method if not word.startswith("save_metric")]
    if adaptation is Adaptation.ALL:
        method.append("save_metric=1")
    if is_exact:
        method.append(f"gamma={_EXACT_GAMMA}")
    if settings.method == "hmc":  # cmdstanpy does not offer this engine.
        at = method.index("algorithm=hmc") + 1
        method[at:at] = ["engine=static", f"int_time={settings.int_time}", "stepsize_jitter=0.2"]
    if is_round:
        return _with_diagnostics(settings, chain, updates, method, _ALL_DIGITS)
    return [*_common(settings, chain, draws_file(chain), updates), *method]


def sample_unconstrained(settings: Settings, updates: int) -> list[str]:
    """Run one chain after Stan's own warmup, and write its draws to the diagnostic file too."""
    method = cmdstan_args.SamplerArgs(
        settings.iter_warmup, settings.iter_sampling, adapt_delta=settings.adapt_delta
    )
    return _with_diagnostics(settings, 1, updates, method.compose(0, []), DIGITS)


def _with_diagnostics(
    settings: Settings, chain: int, updates: int, method: list[str], digits: int
) -> list[str]:
    output = draws_file(chain)
    diagnostics = f"diagnostic_file={diagnostic_file(Path(output))}"
    return [*_common(settings, chain, output, updates, digits), diagnostics, *method]


def advi(settings: Settings) -> list[str]:
    method = cmdstan_args.VariationalArgs(
        algorithm=settings.algorithm, iter=settings.iter, output_samples=settings.draws
    )
    return method.compose(0, _common(settings, 1, draws_file(1)))


def pathfinder(settings: Settings) -> list[str]:
    """Run Pathfinder without its resampling: the Pareto k needs the draws from before that."""
    method = cmdstan_args.PathfinderArgs(
        num_paths=_PATHS,
        num_draws=-(-settings.draws // _PATHS),
        num_psis_draws=1,
        max_lbfgs_iters=settings.iter,
        psis_resample=False,
    )
    return method.compose(0, _common(settings, 1, draws_file(1)))


def one_path(settings: Settings, chain: int) -> list[str]:
    """Run one path of Pathfinder from a random start, for a few draws."""
    method = cmdstan_args.PathfinderArgs(num_paths=1, num_draws=_START_DRAWS, psis_resample=False)
    common = _common(replace(settings, inits=None), chain, path_file(chain), digits=_ALL_DIGITS)
    return method.compose(0, common)


def laplace(settings: Settings, mode_file: str) -> list[str]:
    method = cmdstan_args.LaplaceArgs(mode_file, settings.draws)
    return method.compose(0, _common(settings, 1, draws_file(1)))


def optimise(settings: Settings, search: int) -> list[str]:
    """Search for the mode. The first search has Stan's own settings, and the rest more care."""
    care = _CAREFUL if search > 1 else {}
    method = cmdstan_args.OptimizeArgs(iter=settings.iter, jacobian=_has_jacobian(settings), **care)
    return method.compose(0, _common(settings, search, mode_file(search), digits=_ALL_DIGITS))


def newton(settings: Settings) -> list[str]:
    steps = min(settings.iter or _NEWTON_STEPS, _NEWTON_STEPS)
    method = cmdstan_args.OptimizeArgs("newton", iter=steps, jacobian=_has_jacobian(settings))
    return method.compose(0, _common(settings, 1, NEWTON_FILE, digits=_ALL_DIGITS))


def climb(settings: Settings, output: str, steps: int, saves_steps: bool) -> list[str]:
    """Take so many steps of L-BFGS. Stan's tolerances are in the data's units, so they are off."""
    return [
        *_common(settings, 1, output),
        "optimize",
        f"jacobian={settings.jacobian:d}",
        f"save_iterations={saves_steps:d}",
        f"iter={steps}",
        "algorithm=lbfgs",
        "history_size=30",
        *(f"tol_{name}=1e-300" for name in ("obj", "rel_obj", "grad", "rel_grad", "param")),
    ]


def curvature(settings: Settings, mode_file: str) -> list[str]:
    """Write the gradient and the Hessian at a point, as the Laplace method does before it draws."""
    common = _common(settings, 1, PROBE_FILE, digits=_ALL_DIGITS)
    method = cmdstan_args.LaplaceArgs(mode_file, 1, _has_jacobian(settings))
    return method.compose(0, [*common, f"diagnostic_file={CURVATURE_FILE}"])


def unconstrain(settings: Settings, start: str, output: str, diagnostic_file: str) -> list[str]:
    """Write a point's unconstrained coordinates. Only the sampler can, so it takes a tiny step."""
    common = _common(replace(settings, inits=None), 1, output, digits=_ALL_DIGITS)
    sampler = "sample num_warmup=0 num_samples=1 adapt engaged=0 algorithm=hmc stepsize=1e-300"
    method = [*sampler.split(), "engine=nuts", "max_depth=1"]
    return [f"init={start}", *common, f"diagnostic_file={diagnostic_file}", *method]


def precise(settings: Settings, method: list[str]) -> list[str]:
    """Run this method, and write every digit of what it finds."""
    return [*_common(settings, 1, PROBE_FILE, digits=_ALL_DIGITS), *method]


def objective(settings: Settings) -> list[str]:
    """Write the log density that the optimiser climbs, and its gradient, at each point."""
    common = _common(settings, 1, PROBE_FILE, digits=_ALL_DIGITS)
    jacobian = f"jacobian={_has_jacobian(settings):d}"
    return [*common, "log_prob", f"unconstrained_params={POINTS_FILE}", jacobian]


def density_at_points(settings: Settings) -> list[str]:
    """Write the log density at each point. cmdstanpy's own call takes one point at a time."""
    return [*_common(settings, 1, draws_file(1)), "log_prob", f"unconstrained_params={POINTS_FILE}"]


def density_at_draws(settings: Settings, draws_in: str) -> list[str]:
    method = ["log_prob", f"constrained_params={draws_in}", "jacobian=0"]
    return [*_common(settings, 1, draws_file(1)), *method]


def generate(settings: Settings, draws_in: str, output: str) -> list[str]:
    return cmdstan_args.GenerateQuantitiesArgs([draws_in]).compose(0, _common(settings, 1, output))


def _has_jacobian(settings: Settings) -> bool:
    return settings.jacobian or settings.method != "optimize"


def _common(
    settings: Settings, chain: int, output: str, updates: int = 1, digits: int = DIGITS
) -> list[str]:
    """Return the arguments that every method takes. More options of `output` may follow them."""
    words = [f"id={chain}", "random", f"seed={settings.seed}", "data", f"file={DATA_FILE}"]
    if settings.inits is not None:
        first_stage = (chain - 1) % MOST_CHAINS + 1  # See `chain_processes`.
        inits = inits_file(first_stage) if isinstance(settings.inits, list) else settings.inits
        words.append(f"init={inits}")
    if settings.threads_per_chain > 1:
        words.append(f"num_threads={settings.threads_per_chain}")
    iterations = settings.iter_warmup + settings.iter_sampling
    refresh = max(1, iterations // updates)
    if not settings.has_chains or (updates > 1 and refresh > _SLOWEST_REFRESH):
        refresh = _SLOWEST_REFRESH
    return [*words, "output", f"file={output}", f"refresh={refresh}", f"sig_figs={digits}"]
