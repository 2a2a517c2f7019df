data {
  int N, K;
  vector[N] x;
  array[N, K] real y;
}
parameters {
  vector[K] a, b;
}
model {
  a ~ normal(0, 10);
  b ~ normal(0, 10);
  for (n in 1:N) y[n] ~ normal(a + b * x[n], 1);
}
