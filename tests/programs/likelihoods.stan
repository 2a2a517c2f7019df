// One outcome for each kind of likelihood that can be derived. The priors hold the parameters
// near a = 0.5, b = 0.3, s = 1 and w = 0.3, so that any data will do.
functions {
  real laplace_lpdf(real y, real mu, real s) { return -abs(y - mu) / s - log(2 * s); }
  real laplace_rng(real mu, real s) { return mu + s * (exponential_rng(1) - exponential_rng(1)); }
  real failures_lpmf(int y, real p) { return y * log1m(p) + log(p); }
  real whole_lpdf(vector y, vector mu, real s) { return -0.5 * dot_self((y - mu) / s) - size(y) * log(s * sqrt(2 * pi())); }
}
data {
  int N, n_censored;
  vector[N] x, weight, above, between, brms, time, lifetime, limit, tobit, mixed, many, own, whole;
  vector[N] earnings, height, paid, series, weighted, residual, linear;
  array[N] int positive, ended, inflated, hurdle, tries, yes, choice, rating;
  array[N] vector[2] pair;
  array[N, 3] int votes;
}
transformed data {
  vector[N] log_earnings = log(earnings);
  real centre = mean(height);
  vector[N] height_z;
  for (n in 1:N) height_z[n] = (height[n] - centre) / sd(height);
  matrix[N, 1] X = to_matrix(x);
}
parameters {
  real a, b;
  real<lower=0> s;
  real<lower=0, upper=1> w;
}
model {
  a ~ normal(0.5, 0.03);
  target += normal_lpdf(b | 0.3, 0.03);
  s ~ normal(1, 0.03) T[0, ];
  w ~ beta(300, 700);
  vector[N] mu = a + b * x;

  above ~ normal(mu, s) T[6, ];
  for (n in 1:N) {
    between[n] ~ gamma(2, s) T[1, 3];
    target += normal_lpdf(brms[n] | mu[n], s) - normal_lcdf(1 | mu[n], s);
    positive[n] ~ poisson(exp(mu[n])) T[1, ];

    if (ended[n]) time[n] ~ exponential(exp(mu[n]));
    else target += exponential_lccdf(time[n] | exp(mu[n]));
    if (tobit[n] > 0) tobit[n] ~ logistic(mu[n], s);
    else target += logistic_lcdf(0 | mu[n], s);

    target += log_mix(w, normal_lpdf(mixed[n] | mu[n] + 4, s), normal_lpdf(mixed[n] | 0, 1));
    vector[3] lps = log([w, 0.5 - w, 0.5]');
    for (k in 1:3) lps[k] += normal_lpdf(many[n] | 3 * k, s);
    target += log_sum_exp(lps);

    if (inflated[n] == 0) {
      target += log_sum_exp(log(w), log1m(w) + poisson_log_lpmf(0 | mu[n]));
    } else {
      target += log1m(w) + poisson_log_lpmf(inflated[n] | mu[n]);
    }
    if (hurdle[n] == 0) {
      1 ~ bernoulli(w);
    } else {
      0 ~ bernoulli(w);
      hurdle[n] ~ poisson(3 * s) T[1, ];
    }

    own[n] ~ laplace(mu[n], s);
    tries[n] ~ failures(w);
    target += weight[n] * normal_lpdf(weighted[n] | mu[n], s);
    votes[n] ~ multinomial([w, 0.5 - w, 0.5]');
  }
  lifetime ~ weibull(2, s);
  target += weibull_lccdf(limit | 2, s) + n_censored * weibull_lccdf(1.5 | 2, s);
  whole ~ whole(mu, s);

  log_earnings ~ normal(mu, s);
  height_z ~ normal(mu, s);
  log(paid) ~ normal(mu, s);
  target += -sum(log(paid));
  series[2:N] ~ normal(b * series[1:N - 1], s);
  residual - mu ~ normal(0, s);

  linear ~ normal_id_glm(X, a, [b]', s);
  yes ~ bernoulli_logit_glm(X, a, [b]');
  choice ~ categorical_logit_glm(X, [0, a, b]', [[0, b, a]]);
  rating ~ ordered_logistic(mu, [0, s]');
  pair ~ multi_normal([a, b], [[s, 0.5], [0.5, 1]]);
}
