// Never run. It says what most programs say, so that the precompiled header holds the templates
// behind these statements already instantiated.
data {
  int<lower=0> N;
  real<lower=0> c;
  array[N] int<lower=1, upper=N> id;
  array[N] int<lower=0> count;
  array[N] real values;
  array[N] real<lower=0> scales;
  vector[N] x;
  vector<lower=0>[N] w;
  row_vector[N] r;
  matrix[N, N] X;
}
parameters {
  real a;
  real<lower=0> s;
  real<lower=0, upper=1> p;
  real<offset=c, multiplier=c> shifted;
  vector[N] z;
  vector<lower=0>[N] scale;
  matrix[N, N] Z;
  cholesky_factor_corr[N] L;
}
transformed parameters {
  vector[N] b = X * z;
  vector[N] effect = a + s * z;
  vector[N] swapped = z * s + a;
  real centred = a - r * b;
  matrix[N, N] effects = Z * diag_pre_multiply(scale, L)';
}
model {
  vector[N] mu = a + X * b;
  mu = a + X * b + rows_dot_product(X, effects[id]);
  mu = effect[id];
  a ~ normal(c, c);
  a ~ normal(a, s);
  a ~ student_t(c, c, c);
  s ~ cauchy(c, c);
  s ~ exponential(c);
  s ~ gamma(c, c);
  p ~ beta(c, c);
  z ~ std_normal();
  z ~ normal(c, c);
  z ~ normal(a, s);
  b ~ normal(x, w);
  scale ~ exponential(w);
  to_vector(Z) ~ std_normal();
  L ~ lkj_corr_cholesky(c);
  x ~ normal(mu, s);
  x ~ normal(a + a * x, s);
  x ~ normal(effect[id] + a * x, s);
  values ~ normal(mu, scales);
  values ~ normal(a, s);
  count ~ bernoulli_logit(mu);
  count ~ poisson_log(mu);
  for (n in 1:N) values[n] ~ normal(mu[n], s);
}
generated quantities {
  matrix[N, N] correlation = L * L';
  vector[N] mu = a + X * b + rows_dot_product(X, effects[id]);
  array[N, N] real table = rep_array(not_a_number(), N, N);
  vector[N] log_lik;
  real prior = normal_lpdf(b | x, w) + normal_lpdf(z | c, c) + std_normal_lpdf(z);
  prior += normal_lpdf(a | c, c) + cauchy_lpdf(s | c, c) + exponential_lpdf(scale | w);
  for (n in 1:N) {
    table[1, n] = normal_rng(mu[n], s) + bernoulli_logit_rng(mu[n]) + poisson_log_rng(mu[n]);
    table[2, n] = table[1, n] + exponential_rng(c) + cauchy_rng(c, c) + std_normal_rng();
    log_lik[n] = normal_lpdf(x[n] | mu[n], s) + bernoulli_logit_lpmf(count[n] | mu[n]);
  }
}
