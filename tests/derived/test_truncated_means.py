"""The means of truncated distributions, against SciPy's integrals."""

import pytest
from pytest import approx
from scipy import stats

import stanmagic

LAWS = {
    "student_t(3, m, 2) T[0.2, ]": (lambda m: stats.t(3, m, 2), 0.2, None),
    "student_t(1.5, m, 2) T[0.2, 4]": (lambda m: stats.t(1.5, m, 2), 0.2, 4),
    "lognormal(m, 2) T[, 3]": (lambda m: stats.lognorm(2, 0, 2.718281828459045**m), None, 3),
    "gamma(2, m) T[0.2, 3]": (lambda m: stats.gamma(2, 0, 1 / m), 0.2, 3),
    "beta(2, m) T[0.2, ]": (lambda m: stats.beta(2, m), 0.2, None),
    "weibull(2, m) T[0.2, 3]": (lambda m: stats.weibull_min(2, 0, m), 0.2, 3),
}


@pytest.mark.once
def test_a_truncated_mean_is_the_integral_or_is_refused_with_its_line():
    names = [f"y{at}" for at in range(len(LAWS))]
    statements = " ".join(f"{name} ~ {law};" for name, law in zip(names, LAWS, strict=True))
    model = stanmagic.Model(
        f"data {{ real {', '.join(names)}, odd; }} parameters {{ real<lower=0> m; }}"
        f"model {{ m ~ lognormal(0, 0.3); {statements}\n odd ~ gumbel(m, 1) T[0, ]; }}"
    )
    fit = model.sample(dict.fromkeys([*names, "odd"], 0.5), seed=1, chains=1, iter_sampling=20)
    for name, (law, low, high) in zip(names, LAWS.values(), strict=True):
        exact = law(float(fit["m"][0, 0])).expect(lb=low, ub=high, conditional=True)
        assert float(fit.expected(var_name=name).draws[0, 0]) == approx(exact, rel=1e-6)
    with pytest.raises(stanmagic.StanError, match=r"No mean of odd.*line 2"):
        fit.expected(var_name="odd")
