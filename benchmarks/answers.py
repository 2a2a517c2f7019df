"""Effects, folds, and sampling with the replay built in, each beside the plainest way to do it."""

import threading
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import psutil
from scipy.special import expit

import stanmagic

LOGISTIC = """data { int N; vector[N] dose, age; array[N] int<lower=0, upper=1> y; }
parameters { real a, b, c; }
model { [a, b, c] ~ normal(0, 3); y ~ bernoulli_logit(a + b * dose + c * age); }"""


def rows(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"dose": rng.uniform(0, 2, count), "age": rng.normal(size=count)})
    return df.assign(y=rng.binomial(1, expit(df.dose + df.age - 1)))


def measured(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the peak megabytes of this process and its children."""
    own, done, peak = psutil.Process(), threading.Event(), [0.0]

    def watch() -> None:
        while not done.wait(0.05):
            try:
                held = sum(each.memory_info().rss for each in [own, *own.children(recursive=True)])
            except psutil.NoSuchProcess:
                continue
            peak[0] = max(peak[0], held / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    done.set()
    return time.perf_counter() - started, peak[0]


def by_hand(fit: stanmagic.Fit, df: pd.DataFrame) -> None:
    """The same curve in NumPy, which needs the model written a second time."""
    a, b, c = (fit[name].values.reshape(-1, 1)[::4] for name in "abc")
    for dose in np.linspace(0, 2, 15):
        expit(a + b * dose + c * df.age.to_numpy()[:2000]).mean(axis=1)


def effect(model: stanmagic.Model, count: int, **options: object) -> None:
    df = rows(count)
    fit = model.sample(df, seed=1, quiet=True, **options)
    seconds, peak = measured(lambda: fit.effect("dose").plot().svg)
    ratio = seconds / measured(lambda: by_hand(fit, df))[0]
    print(f"An effect plot, {count:,} rows: {seconds:.2f} s and {peak:.0f} MB; {ratio:.1f}x NumPy")


def beside_expected(count: int) -> None:
    """Print each answer's time over that of `expected`."""
    df = rows(count).assign(n=20, site=np.resize([*"abc"], count))
    df["k"] = np.random.default_rng(0).binomial(df.n, expit(df.dose + df.age - 1))
    for formula, family in [
        ("age ~ dose + site", "gaussian"),
        ("k | trials(n) ~ dose + age", "binomial"),
    ]:
        fit = stanmagic.glm(formula, df, family, seed=1, quiet=True)
        answers: dict[str, Callable[[], object]] = {
            "expected": lambda fit=fit: fit.expected().to_frame(),
            "median": lambda fit=fit: fit.expected(of="median").to_frame(),
            "sd": lambda fit=fit: fit.expected(of="sd").to_frame(),
            "above": lambda fit=fit: fit.expected(above=5).to_frame(),
            "average": lambda fit=fit: fit.expected().average(df.n).to_frame(),
            "residuals": lambda fit=fit: fit.plot.residuals("dose"),
            "hypothesis": lambda fit=fit: fit.hypothesis("b[dose] > 0"),
        }
        seconds = {name: min(measured(work)[0] for _ in range(2)) for name, work in answers.items()}
        plain = seconds.pop("expected")
        ratios = ", ".join(f"{name} {each / plain:.1f}x" for name, each in seconds.items())
        print(f"{family}, {count:,} rows: expected takes {plain:.2f} s; {ratios}")


def main() -> None:
    beside_expected(2000)
    model, df = stanmagic.Model(LOGISTIC), rows(1000)
    model.sample(rows(50), quiet=True).effect("dose").plot()  # Builds, and imports.
    effect(model, 1000)
    effect(model, 100_000, method="laplace")

    plain = stanmagic.Model.unchecked(model.program, derives=False)
    plain.build()
    ours, without = (
        min(each.sample(df, seed=1, quiet=True).log.seconds for _ in range(5))
        for each in (model, plain)
    )
    print(f"Sampling with the replay built in: {ours:.2f} s; {ours / without:.2f}x without it")

    fit = model.sample(df, seed=1, quiet=True)
    ten = measured(lambda: [model.sample(df, quiet=True).checks for _ in range(10)])[0]
    folds = measured(lambda: fit.kfold(10, quiet=True))[0]
    print(f"Ten folds: {folds:.1f} s; {folds / ten:.2f}x ten plain fits")


if __name__ == "__main__":
    main()
