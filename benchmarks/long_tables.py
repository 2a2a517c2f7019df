"""A million rows from long to wide, beside pandas' `pivot`, as the best of three runs each."""

from functools import partial

import numpy as np
import pandas as pd
from binding import seconds

import stanmagic

MODEL = "data { int R, W; matrix[R, W] y; vector[W] week; }"


def main() -> None:
    model, rng = stanmagic.Model(MODEL), np.random.default_rng(1)
    for rats, weeks, are_named in [(1000, 1000, True), (100_000, 10, True), (100_000, 10, False)]:
        names = [f"rat {n}" for n in range(rats)] if are_named else range(rats)
        keys = pd.MultiIndex.from_product([names, range(weeks)], names=["rat", "week"])
        df = keys.to_frame(index=False).sample(frac=1, random_state=1)
        df["weight"] = rng.normal(size=len(df))
        ours = seconds(partial(model.bind, df, expressions={"y": "weight[rat,week]"}))
        theirs = seconds(partial(df.pivot, index="rat", columns="week", values="weight"))
        kind = "named" if are_named else "numbered"
        print(f"{rats:,} {kind} rats by {weeks:,} weeks: {ours:.2f} s, {ours / theirs:.1f} x pivot")


if __name__ == "__main__":
    main()
