"""CmdStan's command lines. cmdstanpy writes the part for each method."""

from dataclasses import replace
from typing import Any

from cmdstanpy import cmdstan_args

from stanmagic.engine.settings import SIMULATE, Settings

DATA_FILE = "data.json"
NEWTON_FILE, CURVATURE_FILE = "newton.csv", "curvature.json"
PROBE_FILE = "probe.csv"
PATHS = 4
# CmdStan's default of 8 would round a large count, or a parameter the size of a timestamp.
DIGITS = 12
_ALL_DIGITS = 17  # For a point that is read back, which may be all but on a bound.
_NEWTON_STEPS = 200
# Stan's first step is a thousandth of the gradient, which leaps far past the peak when the data are
# large. Its relative tolerances can then stop it a standard error short.
_CAREFUL: dict[str, Any] = {
    "algorithm": "lbfgs",
    "init_alpha": 1e-10,
    "tol_rel_obj": 10,
    "tol_rel_grad": 1000,
}


def draws_file(chain: int) -> str:
    return f"draws-{chain}.csv"


def mode_file(search: int) -> str:
    return f"mode-{search}.csv"


def inits_file(chain: int) -> str:
    return f"inits-{chain}.json"


def arguments(settings: Settings, chain: int, updates: int = 200) -> list[str]:
    """`updates` is how many times the chain says how far it is."""
    return _shared(settings, chain, draws_file(chain), updates) + _method(settings)


def mode_arguments(settings: Settings, search: int) -> list[str]:
    """The first search has Stan's own settings."""
    care = _CAREFUL if search > 1 else {}
    method = cmdstan_args.OptimizeArgs(iter=settings.iter, jacobian=_is_adjusted(settings), **care)
    return method.compose(0, _shared(settings, search, mode_file(search), digits=_ALL_DIGITS))


def climb_arguments(settings: Settings, output: str, steps: int, saves_steps: bool) -> list[str]:
    """Stan's tolerances are in the data's units, so they are off, and the steps are counted."""
    tolerances = [f"tol_{name}=1e-300" for name in ("obj", "rel_obj", "grad", "rel_grad", "param")]
    method = [
        "optimize",
        f"jacobian={settings.jacobian:d}",
        f"save_iterations={saves_steps:d}",
        f"iter={steps}",
    ]
    return [
        *_shared(settings, 1, output),
        *method,
        "algorithm=lbfgs",
        "history_size=30",
        *tolerances,
    ]


def newton_arguments(settings: Settings) -> list[str]:
    steps = min(settings.iter or _NEWTON_STEPS, _NEWTON_STEPS)
    method = cmdstan_args.OptimizeArgs("newton", iter=steps, jacobian=_is_adjusted(settings))
    return method.compose(0, _shared(settings, 1, NEWTON_FILE, digits=_ALL_DIGITS))


def curvature_arguments(settings: Settings, mode: str) -> list[str]:
    """Before it draws, the Laplace method writes the gradient and the Hessian."""
    words = _shared(settings, 1, PROBE_FILE, digits=_ALL_DIGITS)
    method = cmdstan_args.LaplaceArgs(mode, 1, _is_adjusted(settings))
    return method.compose(0, [*words, f"diagnostic_file={CURVATURE_FILE}"])


def staying_arguments(settings: Settings, start: str, output: str, position: str) -> list[str]:
    """Only the sampler writes a point's unconstrained coordinates, so it takes one tiny step."""
    words = _shared(replace(settings, inits=None), 1, output, digits=_ALL_DIGITS)
    sampler = "sample num_warmup=0 num_samples=1 adapt engaged=0 algorithm=hmc stepsize=1e-300"
    engine = ["engine=nuts", "max_depth=1"]
    return [f"init={start}", *words, f"diagnostic_file={position}", *sampler.split(), *engine]


def height_arguments(settings: Settings, points: str) -> list[str]:
    """The log density is the one that the optimiser climbs."""
    words = _shared(settings, 1, PROBE_FILE, digits=_ALL_DIGITS)
    jacobian = f"jacobian={_is_adjusted(settings):d}"
    return [*words, "log_prob", f"unconstrained_params={points}", jacobian]


def _is_adjusted(settings: Settings) -> bool:
    return settings.jacobian or settings.method != "optimize"


def laplace_arguments(settings: Settings, mode: str) -> list[str]:
    method = cmdstan_args.LaplaceArgs(mode, settings.draws)
    return method.compose(0, _shared(settings, 1, draws_file(1)))


def prediction_arguments(settings: Settings, fitted: str, part: int) -> list[str]:
    quantities = cmdstan_args.GenerateQuantitiesArgs([fitted])
    return quantities.compose(0, _shared(settings, 1, draws_file(part)))


def density_arguments(settings: Settings, *options: str) -> list[str]:
    """cmdstanpy's own call takes one point at a time."""
    return [*_shared(settings, 1, draws_file(1)), "log_prob", *options]


def _shared(
    settings: Settings, chain: int, output: str, updates: int = 1, digits: int = DIGITS
) -> list[str]:
    # Every file is named relative to the run's folder, whatever characters its path holds.
    words = [f"id={chain}", "random", f"seed={settings.seed}", "data", f"file={DATA_FILE}"]
    if settings.inits is not None:
        words.append(
            f"init={inits_file(chain) if isinstance(settings.inits, list) else settings.inits}"
        )
    if settings.threads_per_chain > 1:
        words.append(f"num_threads={settings.threads_per_chain}")
    refresh = max(1, (settings.iter_warmup + settings.iter_sampling) // updates)
    every = refresh if settings.has_chains else 100
    return [*words, "output", f"file={output}", f"refresh={every}", f"sig_figs={digits}"]


def _method(settings: Settings) -> list[str]:
    if settings.has_chains:
        return _sampler(settings)
    if settings.method == "advi":
        return cmdstan_args.VariationalArgs(
            algorithm=settings.algorithm, iter=settings.iter, output_samples=settings.draws
        ).compose(0, [])
    # We resample ourselves: the Pareto k of the weights needs the draws before that step.
    return cmdstan_args.PathfinderArgs(
        num_paths=PATHS,
        num_draws=-(-settings.draws // PATHS),
        num_psis_draws=1,
        max_lbfgs_iters=settings.iter,
        psis_resample=False,
    ).compose(0, [])


def _sampler(settings: Settings) -> list[str]:
    simulate, adapt = settings.method == SIMULATE, settings.iter_warmup > 0
    words = cmdstan_args.SamplerArgs(
        iter_warmup=0 if simulate else settings.iter_warmup,
        iter_sampling=settings.iter_sampling,
        thin=settings.thin,
        fixed_param=simulate,
        max_treedepth=settings.max_treedepth if settings.method == "nuts" else None,
        metric_type=settings.metric.removesuffix("_e") + "_e",
        step_size=settings.step_size,
        adapt_engaged=adapt,
        adapt_delta=settings.adapt_delta if adapt else None,
    ).compose(0, [])
    if settings.method == "hmc":  # cmdstanpy does not offer this engine.
        after = words.index("algorithm=hmc") + 1
        words[after:after] = [
            "engine=static",
            f"int_time={settings.int_time}",
            "stepsize_jitter=0.2",
        ]
    return words
