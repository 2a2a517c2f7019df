// The priors are for a standardised x (_z), so they are weak in any units.
data {
  int<lower=2> N;
  vector[N] x;
  array[N] int<lower=0> y;
}
transformed data {
  real x_mean = mean(x);
  real x_sd = sd(x);
}
parameters {
  real alpha_z;
  real beta_z;
}
transformed parameters {
  real beta = beta_z / x_sd;
  real alpha = alpha_z - beta * x_mean;
}
model {
  alpha_z ~ normal(0, 10);
  beta_z ~ normal(0, 2.5);
  y ~ poisson_log(alpha + beta * x);
}
