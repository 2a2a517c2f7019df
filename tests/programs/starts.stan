// Every kind of parameter that a chain must be started from again, each with a known posterior.
data {
  int N, J;
  array[N] int<lower=1, upper=J> group;  // It only gives J its labels.
  array[J] real centre;
  real shape;
}
transformed data {
  real shift = normal_rng(0, 100);  // It must be the same in every process of a run.
}
parameters {
  real shifted;
  vector[J] by_label;
  real<lower=0, upper=1> chance;
  simplex[3] shares;
  ordered[2] sorted;
  complex z;
  array[2] tuple(real<lower=0>, vector[2]) pairs;
  vector[0] nothing;
}
model {
  shifted ~ normal(shift, 1);
  by_label ~ normal(centre, 1);
  chance ~ beta(shape, shape);
  shares ~ dirichlet([20, 30, 50]');
  sorted ~ normal([-10, 10]', 1);
  get_real(z) ~ normal(3, 1);
  get_imag(z) ~ normal(-4, 1);
  for (n in 1:2) {
    pairs[n].1 ~ lognormal(n, 0.1);
    pairs[n].2 ~ normal([10 * n, 20 * n]', 1);
  }
}
generated quantities {
  real gap = shifted - shift;
  real drawn_shift = shift;
  // At the first draws of a warmup this would never end.
  while (abs(pairs[2].2[2] - 40) > 10 || abs(gap) > 10) {}
}
