data { int N; vector[N] x, y; array[N] int<lower=0> count; vector<lower=0>[N] size; }
transformed data { vector[N] twice = 2 * x; }
parameters { real a; real<lower=0> rate; }
model {
  a ~ normal(0, 5);
  rate ~ gamma(2, 1);
  x ~ std_normal();
  y ~ normal(a + twice, 1);
  count ~ poisson(rate);
  size ~ lognormal(a, 0.5);
}
generated quantities { real mean_size = mean(size); }
