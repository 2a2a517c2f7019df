// One outcome for each way in which a median, an sd or a chance reaches the scale of the data.
data {
  int N, J;
  array[N] int<lower=1, upper=J> site;
  vector[N] x, mass, flipped, change, mixed, heavy, positive;
  array[N] int n, k, count, rating, choice;
}
transformed data {
  vector[N] log_mass = log(mass), z = (10 - flipped) / 4;
}
parameters {
  real b;
  vector[J] a;
  real<lower=0> s;
}
model {
  vector[N] mu = a[site] + b * x;
  a ~ normal(0, 1);
  b ~ normal(0, 1);
  s ~ lognormal(0, 0.5);
  log_mass ~ normal(mu, s);
  z ~ normal(mu, s);
  change - mu ~ normal(0, s);
  for (i in 1:N) {
    target += log_mix(0.3, normal_lpdf(mixed[i] | mu[i], s), normal_lpdf(mixed[i] | 3, 1));
    positive[i] ~ normal(mu[i], s) T[0, ];
    rating[i] ~ ordered_logistic(mu[i], [-1, 1]');
    choice[i] ~ categorical_logit([0, mu[i], 1]');
  }
  heavy ~ student_t(1.5, mu, s);
  k ~ binomial_logit(n, mu);
  count ~ neg_binomial_2_log(mu, 3);
}
