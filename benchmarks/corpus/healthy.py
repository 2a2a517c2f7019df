"""Programs with nothing wrong, many of them one step from a sick one."""

HEALTHY = {
    "schools, non-centred": """data { int J; vector[J] effect; vector[J] se; }
        parameters { real mu; real<lower=0> tau; vector[J] z; }
        model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); z ~ std_normal();
          effect ~ normal(mu + tau * z, se); }""",
    "schools, multiplier": """data { int J; vector[J] effect; vector[J] se; }
        parameters { real mu; real<lower=0> tau; vector<offset=mu, multiplier=tau>[J] theta; }
        model { mu ~ normal(0, 5); tau ~ normal(0, 5); theta ~ normal(mu, tau);
          effect ~ normal(theta, se); }""",
    "centred, strong data": """data { int N; int J; array[N] int<upper=J> g; vector[N] grouped; }
        parameters { real mu; real<lower=0> tau; vector[J] a; real<lower=0> s; }
        model { mu ~ normal(0, 5); tau ~ normal(0, 5); a ~ normal(mu, tau);
          grouped ~ normal(a[g], s); }""",
    "flat priors": """data { int N; vector[N] x; vector[N] y; }
        parameters { real a; real b; real<lower=0> s; } model { y ~ normal(a + b * x, s); }""",
    "uncentred predictor": """data { int N; vector[N] x; vector[N] y; }
        parameters { real a; real b; real<lower=0> s; }
        model { y ~ normal(a + b * (100 + 15 * x), s); }""",
    "large units": """data { int N; vector[N] mega; }
        parameters { real m; real<lower=0> s; } model { mega ~ normal(m, s); }""",
    "logistic, old syntax": """data { int N; real x[N]; int coin[N]; }
        parameters { real a; real b; }
        model { for (n in 1:N) coin[n] ~ bernoulli(inv_logit(a + b * x[n])); }""",
    "poisson": """data { int N; vector[N] x; array[N] int counts; }
        parameters { real a; real b; }
        model { target += poisson_log_lpmf(counts | a + b * x); }""",
    "ordered mixture": """data { int N; vector[N] two; }
        parameters { ordered[2] mu; real<lower=0, upper=1> w; }
        model { mu ~ normal(0, 5); w ~ beta(5, 5);
          for (y in two)
            target += log_mix(w, normal_lpdf(y | mu[1], 1), normal_lpdf(y | mu[2], 1)); }""",
    "simplex": """data { int J; array[J] int wins; } parameters { simplex[J] p; }
        model { wins ~ multinomial(p); }""",
    "sum to zero": """data { int N; int J; array[N] int<upper=J> g; vector[N] grouped; }
        parameters { real a; sum_to_zero_vector[J] u; real<lower=0> s; }
        model { u ~ normal(0, 5); grouped ~ normal(a + u[g], s); }""",
    "correlation": """data { int N; array[N] vector[2] pairs; }
        parameters { cholesky_factor_corr[2] L; }
        model { L ~ lkj_corr_cholesky(2); pairs ~ multi_normal_cholesky([0, 0]', L); }""",
    "gamma": """data { int N; vector[N] waits; }
        parameters { real<lower=0> shape; real<lower=0> rate; }
        model { waits ~ gamma(shape, rate); }""",
    "ordinal": """data { int N; vector[N] x; array[N] int rating; }
        parameters { real b; ordered[2] cut; }
        model { cut ~ normal(0, 3); rating ~ ordered_logistic(b * x, cut); }""",
    "robust, in a function": """functions {
          real robust_lpdf(vector y, real nu, real m) { return student_t_lpdf(y | nu, m, 1); } }
        data { int N; vector[N] noise; } parameters { real m; real<lower=1> nu; }
        model { nu ~ gamma(2, 0.1); noise ~ robust(nu, m); }""",
    "ridge": """data { int N; int K; matrix[N, K] X; vector[N] noise; }
        parameters { vector[K] b; real<lower=0> s; }
        model { b ~ normal(0, 0.03); s ~ exponential(1); noise ~ normal(X * b, s); }""",
    "regularised horseshoe": """data { int N; int K; matrix[N, K] X; vector[N] noise; }
        parameters { vector[K] z; vector<lower=0>[K] lambda; real<lower=0> tau, slab, s; }
        transformed parameters {
          vector[K] b = tau * z .* lambda ./ sqrt(1 + square(tau * lambda) / slab); }
        model { z ~ std_normal(); lambda ~ student_t(3, 0, 1); tau ~ normal(0, 0.05);
          slab ~ inv_gamma(2, 8); s ~ exponential(1); noise ~ normal(X * b, s); }""",
    "separation, with a prior": """data { int N; vector[N] x; array[N] int split; }
        parameters { real a; real b; }
        model { a ~ normal(0, 2.5); b ~ normal(0, 2.5); split ~ bernoulli_logit(a + b * x); }""",
    "a group with no rows": """data { int N; array[N] int h; vector[N] y; }
        parameters { vector[4] level; real<lower=0> s; }
        model { level ~ normal(0, 5); s ~ exponential(1); y ~ normal(level[h], s); }""",
    "true values of a predictor": """data { int N; vector[N] x; vector[N] y; }
        parameters { vector[N] truth; real a; real b; }
        model { truth ~ std_normal(); a ~ normal(0, 5); b ~ normal(0, 5);
          x ~ normal(truth, 0.3); y ~ normal(a + b * truth, 1); }""",
    "heavy tails": """parameters { real t; } model { t ~ student_t(2, 0, 10); }""",
}
