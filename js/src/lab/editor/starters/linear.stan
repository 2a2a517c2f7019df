// The priors are for standardised values (_z), so they are weak in any units.
data {
  int<lower=2> N;
  vector[N] x;
  vector[N] y;
}
transformed data {
  real x_mean = mean(x);
  real x_sd = sd(x);
  real y_mean = mean(y);
  real y_sd = sd(y);
}
parameters {
  real alpha_z;
  real beta_z;
  real<lower=0> sigma_z;
}
transformed parameters {
  real beta = y_sd / x_sd * beta_z;
  real alpha = y_mean + y_sd * alpha_z - beta * x_mean;
  real sigma = y_sd * sigma_z;
}
model {
  alpha_z ~ normal(0, 2.5);
  beta_z ~ normal(0, 2.5);
  sigma_z ~ normal(0, 2.5);
  y ~ normal(alpha + beta * x, sigma);
}
