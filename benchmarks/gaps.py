"""Imputation beside a hand-written program, and integrated LOO beside exact refits."""

import sys
import time

import numpy as np
import pandas as pd

import stanmagic

LINE = """parameters { real a, b, m; real<lower=0> s, t; %s }
model { a ~ normal(0, 5); b ~ normal(0, 5); m ~ normal(0, 5); s ~ exponential(1);
t ~ exponential(1); %s }"""
PLAIN = "data { int N; vector[N] y; vector<lower=0>[N] x; }" + LINE % (
    "",
    "x ~ lognormal(m, t); y ~ student_t(5, a + b * x, s);",
)
BY_HAND = "data { int N, K; vector[N - K] x, y; vector[K] y_beside; }" + LINE % (
    "vector<lower=0>[K] x_imputed;",
    "x ~ lognormal(m, t); y ~ student_t(5, a + b * x, s); x_imputed ~ lognormal(m, t);"
    "y_beside ~ student_t(5, a + b * x_imputed, s);",
)
BY_ROW = {
    "overdispersed counts": """data { int N; vector[N] x; array[N] int count; }
    parameters { real a, b; real<lower=0> s; vector[N] z; }
    model { a ~ normal(0, 3); b ~ normal(0, 1); s ~ exponential(1); z ~ std_normal();
    count ~ poisson_log(a + b * x + s * z); }""",
    "meta-regression": """data { int N; vector[N] x, y; }
    parameters { real a, b; real<lower=0> s; vector[N] theta; }
    model { a ~ normal(0, 3); b ~ normal(0, 1); s ~ exponential(1);
    theta ~ student_t(6, a + b * x, s); y ~ normal(theta, 0.5); }""",
}


def rows(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 0.5, count)
    counts = rng.poisson(np.exp(rng.normal(1 + 0.3 * x, 0.6)))
    return pd.DataFrame({"x": x, "y": 1 + x + 1.5 * rng.standard_t(5, count), "count": counts})


def imputed_beside_by_hand(count: int) -> float:
    df, names = rows(count), ["a", "b", "m", "s", "t", "x_imputed"]
    is_gap = df.index % 5 == 0
    by_hand = {"x": df["x"][~is_gap].values, "y": df["y"][~is_gap].values, "N": count}
    by_hand["y_beside"] = df["y"][is_gap].values
    with_gaps = df.assign(x=df["x"].mask(is_gap))
    runs = {
        "ours": lambda: stanmagic.Model(PLAIN).sample(with_gaps, impute=True, seed=1, quiet=True),
        "by hand": lambda: stanmagic.Model(BY_HAND).sample(by_hand, seed=2, quiet=True),
    }
    tables, speeds = [], []
    for run in runs.values():
        run()  # The build is not timed.
        start = time.perf_counter()
        fit = run()
        seconds = time.perf_counter() - start
        tables.append(fit.summary(names))
        speeds.append(tables[-1]["ess_bulk"].min() / seconds)
    first, second = (table[["mean", "mcse_mean"]].to_numpy().T for table in tables)
    gap = float((abs(first[0] - second[0]) / np.hypot(first[1], second[1])).max())
    print(
        f"{count:,} rows, a fifth of x missing: the largest gap in {first.shape[1]} means is "
        f"{gap:.1f} Monte Carlo errors, at {speeds[0] / speeds[1]:.2f} times the speed by hand"
    )
    return gap


def integrated_beside_refits(name: str, count: int = 24) -> float:
    fit = stanmagic.Model(BY_ROW[name]).sample(rows(count), seed=1, quiet=True)
    loo, exact = fit.loo(), fit.kfold(count, seed=1, quiet=True)
    gap = float(abs(loo.pointwise - exact.pointwise).max())
    print(
        f"{name}: elpd {loo.elpd:.2f}, and {exact.elpd:.2f} from {count} refits. The widest gap in "
        f"a row is {gap:.2f}, and the largest Pareto k is {loo.pareto_k.max():.2f}"
    )
    start = time.perf_counter()
    large = stanmagic.Model(BY_ROW[name]).sample(rows(1000), seed=1, quiet=True)
    middle = time.perf_counter()
    large.loo()
    ratio = (time.perf_counter() - middle) / (middle - start)
    print(f"  At 1,000 rows, LOO takes {ratio:.1f} times the fit's {middle - start:.1f} s")
    return gap


def main() -> None:
    differs = [imputed_beside_by_hand(count) > 4.5 for count in (100, 2000)]
    differs += [integrated_beside_refits(name) > 0.3 for name in BY_ROW]
    if any(differs):
        sys.exit("Some results DIFFER.")


if __name__ == "__main__":
    main()
