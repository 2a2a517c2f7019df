"""For each cause, programs that suffer from it."""

FUNNEL = {
    "schools": """data { int J; vector[J] effect; vector[J] se; }
        parameters { real mu; real<lower=0> tau; vector[J] theta; }
        model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); theta ~ normal(mu, tau);
          effect ~ normal(theta, se); }""",
    "old syntax, variance": """data { int J; real effect[J]; real se[J]; }
        parameters { real m; real<lower=0> v; real b[J]; }
        transformed parameters { real s; s <- sqrt(v); }
        model { m ~ normal(0, 10); v ~ gamma(0.5, 0.02);
          for (j in 1:J) { b[j] ~ normal(m, s); effect[j] ~ normal(b[j], se[j]); } }""",
    "neal": """parameters { real v; vector[9] z; }
        model { target += normal_lpdf(v | 0, 3); target += normal_lpdf(z | 0, exp(v / 2)); }""",
    "poisson intercepts": """data { int N; int J; array[N] int<upper=J> g; array[N] int exposed; }
        parameters { real a; real<lower=0> spread; vector[J] u; }
        model { a ~ normal(0, 2); spread ~ exponential(1); u ~ normal(0, spread);
          exposed ~ poisson_log(a + u[g]); }""",
    "random walk": """data { int T; vector[T] series; }
        parameters { vector[T] level; real<lower=0> drift; }
        model { level[1] ~ normal(0, 2); drift ~ normal(0, 0.3);
          level[2:T] ~ normal(level[1:(T - 1)], drift); series ~ normal(level, 1); }""",
    "ridge prior": """data { int N; int K; matrix[N, K] X; vector[N] noise; }
        parameters { vector[K] beta; real<lower=0> lambda; real<lower=0> sigma; }
        model { beta ~ double_exponential(0, lambda); lambda ~ cauchy(0, 1); sigma ~ exponential(1);
          noise ~ normal(X * beta, sigma); }""",
    "log scale, binomial": """data { int J; array[J] int wins; }
        parameters { real centre; real log_sd; array[J] real skill; }
        model { real sd_ = exp(log_sd); centre ~ normal(0, 2); log_sd ~ normal(-1, 2);
          skill ~ student_t(7, centre, sd_); wins ~ binomial_logit(20, skill); }""",
}
COLLINEAR = {
    "two intercepts": """data { int N; vector[N] y; }
        parameters { real a; real b; real<lower=0> s; }
        model { a ~ normal(0, 1000); b ~ normal(0, 1000); y ~ normal(a + b, s); }""",
    "twin predictors": """data { int N; vector[N] x; vector[N] twin; vector[N] y; }
        parameters { real a; real left; real right; real<lower=0> s; }
        model { y ~ normal(a + left * x + right * twin, s); }""",
    "dummy trap": """data { int N; matrix[N, 3] dummies; vector[N] y; }
        parameters { real a; vector[3] b; real<lower=0> s; }
        model { target += normal_lpdf(a | 0, 500) + normal_lpdf(b | 0, 500);
          target += normal_lpdf(y | a + dummies * b, s); }""",
    "product": """data { int N; vector[N] x; vector[N] y; }
        parameters { real<lower=0> rate; real<lower=0> gain; }
        model { rate ~ lognormal(0, 10); gain ~ lognormal(0, 10);
          y ~ normal(1 + rate * gain * x, 0.3); }""",
    "shares, old syntax": """data { int N; matrix[N, 3] share; int coin[N]; }
        parameters { vector[3] b; }
        model { b ~ normal(0, 300); for (n in 1:N) coin[n] ~ bernoulli_logit(share[n] * b); }""",
    "calendar year": """data { int N; vector[N] year; vector[N] trend; }
        parameters { real a; real b; real<lower=0> s; }
        model { trend ~ normal(a + b * year, s); }""",
}
MULTIMODAL = {
    "two normals": """data { int N; vector[N] two; }
        parameters { vector[2] mu; real<lower=0, upper=1> w; }
        model { mu ~ normal(0, 5);
          for (n in 1:N)
            target += log_mix(w, normal_lpdf(two[n] | mu[1], 1), normal_lpdf(two[n] | mu[2], 1));
        }""",
    "three normals": """data { int N; array[N] real three; }
        parameters { simplex[3] p; array[3] real m; real<lower=0> s; }
        model { m ~ normal(0, 10); s ~ lognormal(0, 0.3); p ~ dirichlet(rep_vector(5, 3));
          for (y in three) { vector[3] lp = log(p);
            for (k in 1:3) lp[k] += normal_lpdf(y | m[k], s);
            target += log_sum_exp(lp); } }""",
    "square": """data { int N; vector[N] squared; } parameters { real root; }
        model { root ~ normal(0, 5); squared ~ normal(square(root), 1); }""",
    "two rates, old syntax": """data { int N; int two_rates[N]; }
        parameters { real<lower=0> first; real<lower=0> second; }
        model { first ~ gamma(2, 0.2); second ~ gamma(2, 0.2);
          for (n in 1:N) increment_log_prob(log_sum_exp(
            poisson_log(two_rates[n], first), poisson_log(two_rates[n], second))); }""",
}
STUCK = {
    "frequency": """data { int N; vector[N] x; vector[N] wave; }
        parameters { real<lower=0, upper=20> f; }
        model { wave ~ normal(sin(f * x), 0.1); }""",
}
IMPROPER = {
    "unused": """data { int N; vector[N] y; }
        parameters { real mu; real slope; real<lower=0> s; }
        model { y ~ normal(mu, s); }""",
    "separation": """data { int N; vector[N] x; array[N] int split; }
        parameters { real b; } model { split ~ bernoulli_logit(b * x); }""",
    "empty group": """data { int N; array[N] int h; vector[N] y; }
        parameters { vector[4] level; real<lower=0> s; }
        model { s ~ exponential(1); target += normal_lpdf(y | level[h], s); }""",
    "degrees of freedom": """data { int N; vector[N] noise; }
        parameters { real m; real<lower=1> nu; }
        model { m ~ normal(0, 1); noise ~ student_t(nu, m, 1); }""",
    "no overdispersion, old syntax": """data { int N; int exposed[N]; }
        parameters { real<lower=0> mu; real<lower=0> phi; }
        model { mu ~ gamma(2, 1); exposed ~ neg_binomial_2(mu, phi); }""",
}
SCALE = {
    "income": """data { int N; vector[N] income; vector[N] spend; }
        parameters { real a; real b; real<lower=0> s; }
        model { a ~ normal(0, 10); b ~ normal(0, 1); s ~ exponential(1);
          spend ~ normal(a + b * income, s); }""",
    "micro and mega": """data { int N; vector[N] micro; vector[N] mega; }
        parameters { real small; real large; }
        model { micro ~ normal(small, 1e-5); mega ~ normal(large, 2e4); }""",
    "priors only": """parameters { vector[3] v; }
        model { target += normal_lpdf(v | 0, [1e-7, 1, 100]); }""",
    "poisson, old syntax": """data { int N; real income[N]; real x[N]; int counts[N]; }
        parameters { real a; real b; real c; }
        model { c ~ normal(0, 1e-6); a ~ normal(0, 3); b ~ normal(0, 3);
          for (n in 1:N) counts[n] ~ poisson_log(a + b * x[n] + c * income[n] / 1e3); }""",
}
SICK = {
    "funnel": FUNNEL,
    "collinear": COLLINEAR,
    "multimodal": MULTIMODAL,
    "stuck": STUCK,
    "improper": IMPROPER,
    "scale": SCALE,
}
