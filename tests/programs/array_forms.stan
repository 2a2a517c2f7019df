// One outcome for each way of writing a model that NumPy follows, and a few that it does not. The
// priors hold the parameters in place, so that any data will do.
functions {
  real curve(real x, real top, real half) {
    real share = x / (x + half);
    return top * share;
  }
}
data {
  int N, J, K;
  vector<lower=0>[N] x;
  matrix[N, K] X;
  array[N] int<lower=1, upper=J> g;
  array[N] int<lower=1, upper=N> order;
  vector[N] by_loop, shared, summed, slopes, branch, called, shuffled, lagged, whole, saved, running;
  matrix[N, K] grid;
  array[N] int counts, valued;
}
transformed data {
  vector[N] x_z = (x - mean(x)) / sd(x);
}
parameters {
  real a;
  real<lower=0> s;
  vector[K] b;
  array[J] row_vector[K] r;
}
transformed parameters {
  vector[N] line = a + b[1] * x_z;
  vector[K] sorted = sort_asc(b);
}
model {
  a ~ normal(0.5, 0.05);
  s ~ normal(1, 0.05);
  b ~ normal(0.3, 0.05);
  for (j in 1:J) r[j] ~ normal(0.1 * j, 0.05);

  vector[N] mu;
  for (n in 1:N) {
    mu[n] = a + n / 7;
    for (k in 1:K) mu[n] += X[n, k] * b[k];
  }
  by_loop ~ student_t(5, mu, s);

  real one;
  for (n in 1:N) {
    one = r[g[n]] * X[n]';
    if (x[n] > a) one *= 2;
    else if (g[n] == 1) one = -1;
    shared[n] ~ normal(one, s);
    called[n] ~ normal(curve(x[n], a, s), x[n] < s ? s : 2);
    for (k in 1:K) grid[n, k] ~ normal(r[g[n], k] + sorted[k], s);
    if (n > 1) lagged[n] ~ normal(a * lagged[n - 1], s);
  }
  lagged[1] ~ normal(0, s);

  vector[N] total = rep_vector(a, N);
  for (k in 1:K) total += X[:, k] * b[k];
  summed ~ normal(total, exp(0.1 * X * b));
  slopes ~ normal(rows_dot_product(X, to_matrix(r)[g]), s);
  head(branch, 10) ~ normal(append_row(0, b)[g[1:10]], s);
  branch[16:] ~ double_exponential(tail(x_z, N - 15) * a, s);
  shuffled[order] ~ normal(x_z * a, s);
  whole ~ normal(X * b + sum(b) * max(x), s);
  saved ~ normal(line, s);
  counts ~ poisson(a + b[1] * x);
  for (count in valued) target += log_mix(0.3, discrete_range_lpmf(count | 0, 0), poisson_lpmf(count | 3 * s));

  vector[N] level;
  level[1] = a;
  for (n in 2:N) level[n] = 0.5 * level[n - 1] + b[1] * x[n];
  running ~ normal(level, s);
}
