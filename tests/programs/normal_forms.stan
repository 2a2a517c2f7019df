functions {
  void see_lp(vector y, real centre) { y ~ normal(centre, 1); }
  real hurdle_lpdf(real y, real centre, real chance) {
    if (y == 0) return bernoulli_lpmf(1 | chance);
    return bernoulli_lpmf(0 | chance) + lognormal_lpdf(y | centre, 0.5);
  }
}
data {
  int N, M, T;
  vector[N] called, summed, hurdle, gappy, exact, states, by_hand;
  array[M] int gaps;
  real limit;
  array[N, T] int caught;
}
parameters {
  real mu;
  real<lower=0, upper=1> p;
  vector[M] missing;
  vector<lower=limit>[M] beyond;
}
model {
  vector[N] filled = gappy;
  matrix[2, N] emissions;
  array[N] vector[2] forward;
  matrix[2, 2] moves = [[p, 1 - p], [0.3, 0.7]];
  real total = 0;
  mu ~ normal(0, 5);
  see_lp(called, mu);
  for (n in 1:N) total = total - normal_lpdf(summed[n] | 2 * mu, 1);
  target += -total;
  for (n in 1:N) hurdle[n] ~ hurdle(mu, p);
  filled[gaps] = missing;
  filled ~ logistic(mu, 1);
  exact ~ cauchy(mu, 2);
  beyond ~ cauchy(mu, 2);
  for (n in 1:N) {
    if (sum(caught[n]) > 0) {
      1 ~ bernoulli(p);
      caught[n] ~ bernoulli_logit(mu);
    } else {
      target += log_mix(p, bernoulli_logit_lpmf(caught[n] | mu), 0);
    }
  }
  for (n in 1:N) for (k in 1:2) emissions[k, n] = normal_lpdf(states[n] | k * mu, 1);
  target += hmm_marginal(emissions, moves, [0.5, 0.5]');
  for (k in 1:2) forward[1, k] = log(0.5) + normal_lpdf(by_hand[1] | k * mu, 1);
  for (n in 2:N) for (k in 1:2) {
    forward[n, k] = log_sum_exp(forward[n - 1] + log(moves[:, k]))
                    + normal_lpdf(by_hand[n] | k * mu, 1);
  }
  target += log_sum_exp(forward[N]);
}
