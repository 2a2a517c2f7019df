"""The Stan functions of the hurdle families: each one's density, a draw from it, and its mean."""

POISSON = """\
// With chance hu the count is 0. Otherwise it is a Poisson count that is known to be above 0.
real hurdle_poisson_lpmf(int y, real eta, real hu) {
  if (y == 0) return log(hu);
  return log1m(hu) + poisson_log_lpmf(y | eta) - log1m_exp(-exp(eta));
}
int hurdle_poisson_rng(real eta, real hu) {
  if (bernoulli_rng(hu)) return 0;
  // Draw when the first event comes, given that one does, and then the events after it.
  real first = -log1p(uniform_rng(0, 1) * expm1(-exp(eta)));
  return 1 + poisson_rng(fmax(exp(eta) - first, 1e-300));
}
real hurdle_poisson_expected_value(real eta, real hu) {
  return (1 - hu) * exp(eta - log1m_exp(-exp(eta)));
}"""

NEGATIVE_BINOMIAL = """\
// The log of the chance that a negative binomial count is 0.
real log_chance_of_zero(real eta, real phi) {
  return -phi * log1p_exp(eta - log(phi));
}
// With chance hu the count is 0. Otherwise it is a negative binomial that is known to be above 0.
real hurdle_neg_binomial_lpmf(int y, real eta, real phi, real hu) {
  if (y == 0) return log(hu);
  return log1m(hu) + neg_binomial_2_log_lpmf(y | eta, phi)
         - log1m_exp(log_chance_of_zero(eta, phi));
}
int hurdle_neg_binomial_rng(real eta, real phi, real hu) {
  if (bernoulli_rng(hu)) return 0;
  // Draw when the first event comes, given that one does, and then the events after it.
  real chance = -uniform_rng(0, 1) * expm1(log_chance_of_zero(eta, phi));
  real first = expm1(-log1m(chance) / phi) * phi / exp(eta);
  real rate = gamma_rng(phi + 1, phi / exp(eta) + first);
  return 1 + poisson_rng(fmax(rate * (1 - first), 1e-300));
}
real hurdle_neg_binomial_expected_value(real eta, real phi, real hu) {
  return (1 - hu) * exp(eta - log1m_exp(log_chance_of_zero(eta, phi)));
}"""

LOGNORMAL = """\
// With chance hu the value is 0. Otherwise it is lognormal.
real hurdle_lognormal_lpdf(real y, real eta, real sigma, real hu) {
  if (y == 0) return log(hu);
  return log1m(hu) + lognormal_lpdf(y | eta, sigma);
}
real hurdle_lognormal_rng(real eta, real sigma, real hu) {
  return bernoulli_rng(hu) ? 0 : lognormal_rng(eta, sigma);
}
real hurdle_lognormal_expected_value(real eta, real sigma, real hu) {
  return (1 - hu) * exp(eta + square(sigma) / 2);
}"""
