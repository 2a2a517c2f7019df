// Counts over a time, with two predictors for each county. The effects are non-centred.
data {
  int N, J;
  array[N] int<lower=1, upper=J> county;
  vector[J] u, v;
  vector[N] x, noise, time;
  array[N] int events;
}
parameters {
  real a;
  vector[4] b;
  real<lower=0> tau;
  vector[J] z;
}
transformed parameters {
  vector[J] level = a + b[1] * u + b[2] * v + tau * z;
}
model {
  a ~ normal(0, 2);
  b ~ normal(0, 1);
  tau ~ normal(0, 0.3);
  z ~ std_normal();
  events ~ poisson(time .* exp(level[county] + b[3] * x + b[4] * noise));
}
