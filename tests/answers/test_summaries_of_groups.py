"""Values that are settled by the fitted rows, and so cannot follow a change to them."""

import pytest

from stanmagic import StanError
from stanmagic.model import Model
from stanmagic.prediction.predictable import plan_prediction
from stanmagic.transforms.replay_outputs import Quantity

PROGRAM = """data {{ int N, J; array[N] int<upper=J> g; vector[N] x, y; }}
transformed data {{ vector[J] u = zeros_vector(J); {} }}
parameters {{ real b; }} model {{ y ~ normal(b * u[g], 1); }}"""
COPIED, SUMMED = (f"for (n in 1:N) u[g[n]] {sign} x[n];" for sign in ("=", "+="))
SEARCHED = "for (j in 1:J) for (n in 1:N) if (g[n] == j) u[j] += x[n];"


@pytest.mark.parametrize(
    ("statement", "g", "x", "is_known"),
    [
        (COPIED, 2, 7.0, True),
        (COPIED, 2, 8.0, False),
        (SUMMED, 2, 8.0, True),
        (SUMMED, 3, 8.0, False),
        (SEARCHED, 3, 8.0, False),
    ],
)
def test_a_groups_value_holds_only_for_the_group_as_it_was_fitted(statement, g, x, is_known):
    model, key = Model(PROGRAM.format(statement)), ("y", Quantity.MEAN)
    old = model.bind({"J": 3, "g": [1, 2, 2], "x": [5.0, 7.0, 7.0], "y": [0.0] * 3})
    new = model.bind({"J": 3, "g": [g], "x": [x], "y": [0.0]})
    if is_known:
        assert plan_prediction(model.program, old, new, (), [key]).derived == {key}
    else:
        with pytest.raises(StanError, match=r"(u is worked out from|on the other rows).*line 2"):
            raise plan_prediction(model.program, old, new, (), [key]).why_not[key]
