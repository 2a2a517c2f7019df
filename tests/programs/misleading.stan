// A line. `trouble` adds something that no reading of the text could rule out.
functions {
  real walk_lpdf(vector z, real s) { return -0.5 * dot_self(tail(z, size(z) - 1) - head(z, size(z) - 1)) / s ^ 2 - (size(z) - 1) * log(s); }
}
data {
  int N, trouble;
  vector[N] x, y, z;
  array[N] int k;
}
parameters {
  real a, b;
  real<lower=0> s;
}
model {
  [a, b] ~ normal(0, 5);
  s ~ exponential(1);
  y ~ normal(a + b * x, s);
  if (trouble == 1) y[3] ~ normal(a, 1);
  if (trouble == 2) z ~ walk(s);
  if (trouble == 3) target += normal_lpdf(z | a, s) - normal_lcdf(4 | a, s);
  if (trouble == 4) for (n in 1:N) target += k[n] * a - exp(a);
  if (trouble == 5) for (n in 1:N) target += log_sum_exp(normal_lpdf(z[n] | a, s), normal_lpdf(z[n] | b, s));
}
generated quantities {
  array[N] real y_rep = normal_rng(a + b * x, s);
  vector[N] log_lik, log_lik_wrong, log_lik_shifted;
  vector[2] log_lik_halves;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | a + b * x[n], s);
    log_lik_wrong[n] = normal_lpdf(y[n] | a + b * x[n], square(s));
    log_lik_shifted[n] = normal_lpdf(y[n] / 10 | (a + b * x[n]) / 10, s / 10);
  }
  log_lik_halves = [sum(log_lik[:5]), sum(log_lik[6:])]';
}
