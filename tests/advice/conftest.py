import pytest


@pytest.fixture(scope="session")
def short():
    """Settings for a short, seeded run."""
    return {"chains": 2, "iter_warmup": 300, "iter_sampling": 400, "seed": 1, "quiet": True}


@pytest.fixture(scope="session")
def draws():
    """Return a function that gives a variable's values as (draw, element)."""

    def flat(result, name):
        values = result[name].values
        return values.reshape(values.shape[0] * values.shape[1], -1)

    return flat
