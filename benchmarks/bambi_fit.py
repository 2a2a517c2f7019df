"""Bambi's side of `formulas.py`, which runs it in Bambi's own environment.

    python bambi_fit.py FORMULA FAMILY ROWS.csv DRAWS.npy SEED

It saves the results as (chain, draw, result), and prints what the sampling cost.
"""

import json
import sys
import time

import bambi
import numpy as np
import nutpie
import pandas as pd


def main(formula: str, family: str, rows: str, saved: str, seed: str) -> None:
    model = bambi.Model(formula, pd.read_csv(rows), family=family)
    model.build()
    compiled = nutpie.compile_pymc_model(model.backend.model)
    options = {"chains": 4, "cores": 4, "seed": int(seed), "progress_bar": False}
    nutpie.sample(compiled, tune=5, draws=5, **options)  # Whatever is done only once is not timed.
    started = time.perf_counter()
    trace = nutpie.sample(compiled, tune=1000, draws=1000, **options)
    wall = time.perf_counter() - started
    results = [
        array.values.reshape(4, 1000, -1)
        for name, array in trace.posterior.data_vars.items()
        if not name.endswith(("_offset", "__")) and "__obs__" not in array.dims
    ]
    np.save(saved, np.concatenate(results, axis=2))
    print(json.dumps({"wall": wall, "divergences": int(trace.sample_stats["diverging"].sum())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
