// The priors are for standardised values (_z), so they are weak in any units.
data {
  int<lower=2> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> group;
  vector[N] y;
}
transformed data {
  real y_mean = mean(y);
  real y_sd = sd(y);
}
parameters {
  real mu_z;
  real<lower=0> tau_z;
  real<lower=0> sigma_z;
  vector[J] theta_z;
}
transformed parameters {
  real mu = y_mean + y_sd * mu_z;
  real tau = y_sd * tau_z;
  real sigma = y_sd * sigma_z;
  vector[J] theta = y_mean + y_sd * theta_z;
}
model {
  mu_z ~ normal(0, 2.5);
  tau_z ~ gamma(2, 2);
  sigma_z ~ normal(0, 2.5);
  theta_z ~ normal(mu_z, tau_z);
  y ~ normal(theta[group], sigma);
}
