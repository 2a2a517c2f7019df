// The priors are for standardised values (_z), so they are weak in any units.
data {
  int<lower=2> N;
  vector[N] y;
}
transformed data {
  real y_mean = mean(y);
  real y_sd = sd(y);
}
parameters {
  real mu_z;
  real<lower=0> sigma_z;
}
transformed parameters {
  real mu = y_mean + y_sd * mu_z;
  real sigma = y_sd * sigma_z;
}
model {
  mu_z ~ normal(0, 2.5);
  sigma_z ~ normal(0, 2.5);
  y ~ normal(mu, sigma);
}
