data { int N; vector[N] y; }
parameters { real rho; }
model {
  rho ~ normal(0, 1);
  for (t in 2:N) y[t] ~ normal(rho * y[t - 1], 1);
}
