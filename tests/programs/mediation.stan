// x acts on y directly and through m. The yes/no outcome has frequency weights.
data {
  int N;
  vector[N] x, z, w, m, y, only;
  array[N] int<lower=0, upper=1> yes;
}
parameters {
  real a, b, c, d;
  vector[3] k;
}
model {
  [a, b, c, d] ~ normal(0, 5);
  k ~ normal(0, 5);
  m ~ normal(a * x, 1);
  y ~ normal(b * m + c * x, 1);
  only ~ normal(d * m, 1);
  for (n in 1:N) target += w[n] * bernoulli_logit_lpmf(yes[n] | k[1] + k[2] * x[n] + k[3] * z[n]);
}
