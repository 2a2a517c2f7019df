import pytest


@pytest.fixture(scope="session")
def short():
    """Settings for a short, seeded run."""
    return {"chains": 2, "iter_warmup": 300, "iter_sampling": 300, "seed": 1, "quiet": True}


@pytest.fixture(scope="session")
def draws():
    """Return a function that gives an element's draws as a column."""
    return lambda fit, name: fit[name].values.reshape(-1, 1)
