// One of each thing that the equations have a notation for.
data {
  int N, J, K;
  array[N] int<lower=1, upper=J> g;
  array[N] int count, trials, wins, is_censored, rating;
  vector[N] y, x, time;
  matrix[N, K] X;
}
transformed data {
  vector[N] x_c = (x - mean(x)) / sd(x);
  int half = N %/% 2;
}
parameters {
  real alpha, beta1, no_prior;
  vector[K] beta;
  real<lower=0> sigma_y, shape;
  real<lower=0, upper=1> theta;
  real<lower=-1, upper=theta> rho;
  vector<lower=0>[2] tau;
  cholesky_factor_corr[2] L;
  matrix[2, J] z;
  array[J] vector[2] u;
  ordered[2] cuts;
  simplex[3] shares;
  vector[N] walk;
}
transformed parameters {
  matrix[J, 2] r = (diag_pre_multiply(tau, L) * z)';
  vector[N] mu = alpha + X * beta + r[g, 1] + r[g, 2] .* x_c - (beta1 - rho) * x;
}
model {
  alpha ~ student_t(3, 0, 2.5e0);
  beta1 ~ double_exponential(-1, 2) T[-5, ];
  beta[1] ~ cauchy(0, 1);
  beta[2:K] ~ normal(beta[1], 10);
  target += normal_lpdf(sigma_y | 0, 2) + gamma_lpdf(shape | 2, .5);
  theta ~ beta(2, 3);
  rho ~ normal(0, 1);
  tau ~ exponential(2);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  u ~ multi_normal_cholesky([0, alpha]', diag_pre_multiply(tau, L));
  cuts ~ logistic(0, 3);
  shares ~ dirichlet([1, 2, 3]');
  walk[1] ~ normal(no_prior, 1);
  walk[2:N] ~ normal(rho * walk[1:N - 1], inv_sqrt(1 + square(theta)));
  target += -0.5 * square(sum(walk) / N);

  y[:half] ~ normal(mu[:half], sigma_y);
  for (n in half + 1:N)
    target += log_mix(theta, normal_lpdf(y[n] | mu[n], 1), cauchy_lpdf(y[n] | -mu[n], sigma_y ^ 2));
  count ~ poisson_log_glm(X, alpha, beta);
  wins ~ binomial_logit(trials, 0.1 * mu + walk);
  rating ~ ordered_logistic(x / (1 + sigma_y), cuts);
  rating ~ categorical(shares);
  for (n in 1:N) {
    real scale = exp(u[g[n], 2] - abs(u[g[n]][1]) / 2) + (x[n] > 0 ? 1 : shape);
    if (is_censored[n] == 1) target += weibull_lccdf(time[n] | shape, scale);
    else if (is_censored[n] == 2 && !(x[n] > 1)) target += weibull_lcdf(time[n] | shape, scale);
    else time[n] ~ weibull(shape, scale) T[, 50];
  }
}
