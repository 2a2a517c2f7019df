// Many spellings that the build rewrites. Tests hold its density to that of the build as written.
data {
  int N, J, K, lags, skip;
  array[N] int g, h, yes, count, trials;
  vector[N] x, z, y, positive;
  matrix[N, K] X;
  array[J, K] real panel;
}
parameters {
  real a, b, c;
  real sigma;
  vector[K] w;
  vector[lags] phi;
  vector[J] u, v;
  array[J] vector[K] slopes;
}
model {
  vector[N] mu = rep_vector(0, N);
  vector[N] eta;
  int last = N - 1;
  a ~ normal(0, 1) T[-50, ];
  [b, c, sigma - 1] ~ std_normal();
  append_row(w, phi) ~ std_normal();
  for (j in 1:J) {
    u[j] ~ normal(a, exp(c));
    slopes[j] ~ std_normal();
  }
  v ~ std_normal();

  // Regressions: collinear columns, an offset, a divisor, and integers that must not be divided.
  y ~ normal(a + b * (x - mean(x)) - c * x / 2 + z + w[1] * to_vector(count) / 3, sigma);
  for (t in lags + 1:last) {
    real next = a;
    real whole = count[t];
    for (k in 1:lags) next += phi[k] * y[t - k];
    if (yes[t]) target += normal_lpdf(y[t] | next + b * (whole / 2) + c * (count[t] %/% 2), 2);
  }
  mu += a + X * w;
  for (n in 1:N) mu[n] += u[g[n]] * z[n] + c * v[h[n]];
  for (n in 1:N) target += lognormal_lpdf(positive[n] | mu[n] + X[n] * slopes[g[n]], sigma);
  if (!skip) z ~ normal(u[g] + b * x, sigma);
  for (j in 1:J) for (k in 1:K) panel[j, k] ~ normal(u[j] + b * k, 1.5);

  // Other families.
  for (n in 1:N) {
    eta[n] = u[g[n]] + log(positive[n]);
    for (k in 1:K) eta[n] += X[n, k] * w[k];
  }
  count ~ poisson(exp(eta));
  count ~ binomial_logit(trials, a + b * x);
  for (n in 1:N) yes[n] ~ bernoulli(inv_logit(v[g[n]] * (u[h[n]] - b * x[n])));
}
