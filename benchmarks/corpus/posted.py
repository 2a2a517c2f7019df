"""Troubled programs of the kinds that people post when they ask for help.

A model wrote them without seeing the diagnostic rules. The programs are original and the data are
simulated. Causes are model-labelled, from construction, and so is `curable`: whether a change of
parameterisation, declaration or sampler setting can cure the fit and leave the posterior as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    cause: str
    curable: bool
    code: str
    data: Callable[[np.random.Generator], dict]


def _groups(count, size):
    return np.repeat(np.arange(1, count + 1), size)


def _coins(rng, logit):
    return rng.binomial(1, 1 / (1 + np.exp(-logit)))


def _classrooms(rng):
    room, hours = _groups(12, 4), rng.normal(size=48)
    score = 1 + rng.normal(0, 0.15, 12)[room - 1] + 0.5 * hours + rng.normal(size=48)
    return {"N": 48, "J": 12, "room": room, "hours": hours, "score": score}


def _subjects(rng):
    subj, dose = _groups(8, 5), np.tile(np.linspace(-1, 1, 5), 8)
    coef = rng.normal([1, 0.5], [0.4, 0.1], (8, 2))[subj - 1]
    y = rng.normal(coef[:, 0] + coef[:, 1] * dose, 0.8)
    return {"N": 40, "S": 8, "subj": subj, "dose": dose, "y": y}


def _survey(rng):
    age, region = rng.integers(1, 5, 100), rng.integers(1, 8, 100)
    vote = _coins(rng, 0.3 + rng.normal(0, 0.3, 4)[age - 1] + rng.normal(0, 0.1, 7)[region - 1])
    return {"N": 100, "n_age": 4, "n_region": 7, "age": age, "region": region, "vote": vote}


def _census(rng):
    log_size = 3 + np.cumsum(rng.normal(0.02, 0.3, 35))
    return {"T": 35, "log_count": rng.normal(log_size, 0.05)}


def _returns(rng):
    return {"T": 50, "r": rng.normal(0, np.exp(rng.normal(-1, 0.2, 50) / 2))}


def _nests(rng):
    cover = rng.normal(size=40)
    return {"N": 40, "cover": cover, "eggs": rng.poisson(np.exp(1.2 + 0.4 * cover))}


def _instruments(rng):
    truth = rng.normal(size=30)
    return {
        "N": 30,
        "x_obs": rng.normal(truth, 0.5),
        "x_err": np.full(30, 0.5),
        "y": rng.normal(1 + 2 * truth, 0.2),
    }


def _factories(rng):
    plant = _groups(4, 25)
    weight = rng.normal(np.array([-3.0, 0.5, 2.0, 5.0])[plant - 1], 0.4)
    return {"N": 100, "K": 4, "plant": plant, "weight": weight}


def _trials(rng):
    se = rng.uniform(0.2, 0.5, 9)
    return {"K": 9, "est": rng.normal(0.3, np.hypot(se, 0.1)), "se": se}


def _seedlings(rng):
    light = rng.normal(size=12)
    return {"n": 12, "light": light, "height": rng.normal(3 + 1.5 * light, 1.9)}


def _screening(rng):
    return {"tested": 300, "positive": rng.binomial(300, 0.02), "controls": 200, "false_pos": 3}


def _league(rng):
    pairs = np.array([rng.choice(6, 2, replace=False) for _ in range(45)])
    skill = rng.normal(size=6)
    margin = rng.normal(0.3 + skill[pairs[:, 0]] - skill[pairs[:, 1]], 1)
    return {"G": 45, "T": 6, "home": pairs[:, 0] + 1, "away": pairs[:, 1] + 1, "margin": margin}


def _enzyme(rng):
    conc = np.linspace(0.1, 1, 15)
    return {"N": 15, "conc": conc, "rate": rng.normal(400 * conc / (80 + conc), 0.03)}


def _ratings(rng):
    x = rng.normal(size=12)
    rating = 1 + np.digitize(x + rng.logistic(size=12), [-0.7, 0.7])
    return {"N": 12, "K": 3, "x": x, "rating": rating}


def _questionnaire(rng):
    trait = rng.normal(size=40)
    return {"N": 40, "P": 5, "Y": rng.normal(np.outer(trait, [0.9, 0.8, 0.9, -0.7, 0.8]), 0.5)}


def _battery(rng):
    ability = rng.normal(size=50)
    loadings = [0.7, 0.9, 0.8, 0.9, 0.8, 0.9]
    return {"N": 50, "P": 6, "Y": rng.normal(np.outer(ability, loadings), 0.45)}


def _regimes(rng):
    state = np.cumsum(rng.random(50) < 0.2) % 2
    return {"T": 50, "y": rng.normal(np.array([-2.0, 2.0])[state], 0.7)}


def _two_lines(rng):
    x, first = rng.uniform(-2, 2, 50), rng.random(50) < 0.5
    return {"N": 50, "x": x, "y": rng.normal(np.where(first, 1 + 2 * x, -1 - x), 0.4)}


def _wards(rng):
    ward = _groups(4, 5)
    days = rng.uniform(5, 20, 20)
    falls = rng.poisson(days * np.array([0.2, 0.3, 0.0, 0.15])[ward - 1])
    return {"N": 20, "W": 4, "ward": ward, "days": days, "falls": falls}


def _two_sites(rng):
    site = _groups(2, 10)
    return {"N": 20, "J": 2, "site": site, "y": rng.normal(np.array([1.0, 3.0])[site - 1], 1)}


def _countries(rng):
    balance, openness = rng.normal(0, 4e8, 12), rng.normal(size=12)
    growth = rng.normal(2 + 2e-9 * balance + 0.5 * openness, 0.6)
    return {"N": 12, "K": 3, "X": np.column_stack([np.ones(12), balance, openness]), "y": growth}


def _decay(rng):
    seconds = np.linspace(1e7, 2e8, 10)
    return {"N": 10, "seconds": seconds, "mass": rng.normal(5 * np.exp(-1.5e-8 * seconds), 0.1)}


def _houses(rng):
    area = rng.normal(size=40)
    return {"N": 40, "area": area, "price": rng.normal(320_000 + 60_000 * area, 30_000)}


def _reactions(rng):
    cue = np.tile([0, 1], 20)
    return {"N": 40, "cue": cue, "rt": rng.normal(480 + 45 * cue, 50)}


POSTED: dict[str, Case] = {
    "classroom intercepts": Case(
        "funnel",
        True,
        """
        data {
          int<lower=1> N; int<lower=1> J;
          int<lower=1, upper=J> room[N];
          real hours[N]; real score[N];
        }
        parameters {
          real a[J]; real b; real mu_a;
          real<lower=0, upper=100> sigma_a;
          real<lower=0, upper=100> sigma_y;
        }
        transformed parameters {
          real y_hat[N];
          for (i in 1:N) y_hat[i] = a[room[i]] + b * hours[i];
        }
        model {
          mu_a ~ normal(0, 10);
          b ~ normal(0, 10);
          for (j in 1:J) a[j] ~ normal(mu_a, sigma_a);
          score ~ normal(y_hat, sigma_y);
        }""",
        _classrooms,
    ),
    "correlated slopes": Case(
        "funnel",
        True,
        """
        data { int N; int S; array[N] int subj; vector[N] dose; vector[N] y; }
        parameters {
          vector[2] gamma;
          array[S] vector[2] beta;
          corr_matrix[2] Omega;
          vector<lower=0>[2] tau;
          real<lower=0> sigma;
        }
        model {
          vector[N] mu;
          gamma ~ normal(0, 5);
          tau ~ cauchy(0, 2.5);
          Omega ~ lkj_corr(2);
          sigma ~ exponential(1);
          beta ~ multi_normal(gamma, quad_form_diag(Omega, tau));
          for (n in 1:N) mu[n] = beta[subj[n], 1] + beta[subj[n], 2] * dose[n];
          y ~ normal(mu, sigma);
        }""",
        _subjects,
    ),
    "crossed survey effects": Case(
        "funnel",
        True,
        """
        data {
          int N; int n_age; int n_region;
          array[N] int age; array[N] int region; array[N] int<lower=0, upper=1> vote;
        }
        parameters {
          real b0; vector[n_age] b_age; vector[n_region] b_region;
          vector<lower=0>[2] sds;
        }
        model {
          target += normal_lpdf(b0 | 0, 2);
          target += student_t_lpdf(sds | 3, 0, 1) - 2 * student_t_lccdf(0 | 3, 0, 1);
          target += normal_lpdf(b_age | 0, sds[1]);
          target += normal_lpdf(b_region | 0, sds[2]);
          target += bernoulli_logit_lpmf(vote | b0 + b_age[age] + b_region[region]);
        }""",
        _survey,
    ),
    "population counted closely": Case(
        "funnel",
        True,
        """
        data { int T; vector[T] log_count; }
        parameters {
          vector[T] x; real growth;
          real<lower=0> sd_process; real<lower=0> sd_obs;
        }
        model {
          growth ~ normal(0, 1);
          sd_process ~ cauchy(0, 1);
          sd_obs ~ cauchy(0, 1);
          x[1] ~ normal(3, 2);
          for (t in 2:T) {
            real expected = x[t - 1] + growth;
            x[t] ~ normal(expected, sd_process);
          }
          for (t in 1:T) log_count[t] ~ normal(x[t], sd_obs);
        }""",
        _census,
    ),
    "stochastic volatility": Case(
        "funnel",
        True,
        """
        data { int<lower=2> T; vector[T] r; }
        parameters {
          real level; real<lower=0, upper=1> persist; real<lower=0> shock;
          vector[T] logvar;
        }
        model {
          level ~ normal(0, 3);
          persist ~ beta(4, 2);
          shock ~ normal(0, 0.5);
          logvar[1] ~ normal(level, shock);
          tail(logvar, T - 1) ~ normal(level + persist * (head(logvar, T - 1) - level), shock);
          r ~ normal(0, exp(0.5 * logvar));
        }""",
        _returns,
    ),
    "overdispersion, from BUGS": Case(
        "funnel",
        True,
        """
        data { int N; real cover[N]; int eggs[N]; }
        parameters { real alpha; real beta; real<lower=0> prec; real log_lambda[N]; }
        transformed parameters { real sigma; sigma <- 1 / sqrt(prec); }
        model {
          alpha ~ normal(0, 100);
          beta ~ normal(0, 100);
          prec ~ gamma(0.001, 0.001);
          for (i in 1:N) {
            log_lambda[i] ~ normal(alpha + beta * cover[i], sigma);
            eggs[i] ~ poisson(exp(log_lambda[i]));
          }
        }""",
        _nests,
    ),
    "errors in the predictor": Case(
        "funnel",
        True,
        """
        data { int N; vector[N] x_obs; vector<lower=0>[N] x_err; vector[N] y; }
        parameters { vector[N] x_true; real intercept; real slope; real<lower=0> scatter; }
        model {
          intercept ~ normal(0, 5);
          slope ~ normal(0, 5);
          scatter ~ exponential(1);
          x_true ~ std_normal();
          x_obs ~ normal(x_true, x_err);
          y ~ normal(intercept + slope * x_true, scatter);
        }""",
        _instruments,
    ),
    "four full groups, non-centred": Case(
        "funnel",
        True,
        """
        data { int N; int K; array[N] int plant; vector[N] weight; }
        parameters { real mu; real<lower=0> tau; vector[K] z; real<lower=0> sigma; }
        transformed parameters { vector[K] plant_mean = mu + tau * z; }
        model {
          mu ~ normal(0, 10);
          tau ~ cauchy(0, 5);
          z ~ normal(0, 1);
          sigma ~ exponential(1);
          weight ~ normal(plant_mean[plant], sigma);
        }""",
        _factories,
    ),
    "meta-analysis, free variance": Case(
        "bounds",
        True,
        """
        data { int K; array[K] real est; array[K] real se; }
        parameters { real pooled; real tau2; }
        model {
          pooled ~ normal(0, 1);
          tau2 ~ exponential(2);
          for (k in 1:K) target += normal_lpdf(est[k] | pooled, sqrt(se[k]^2 + tau2));
        }""",
        _trials,
    ),
    "uniform priors, wider declarations": Case(
        "bounds",
        True,
        """
        data { int n; real light[n]; real height[n]; }
        parameters { real b0; real b1; real<lower=0> sigma; }
        model {
          b0 ~ normal(0, 10);
          b1 ~ uniform(0, 2);
          sigma ~ uniform(0, 2.5);
          for (i in 1:n) height[i] ~ normal(b0 + b1 * light[i], sigma);
        }""",
        _seedlings,
    ),
    "prevalence without limits": Case(
        "bounds",
        True,
        """
        data { int tested; int positive; int controls; int false_pos; }
        parameters { real prevalence; real<lower=0, upper=1> specificity; }
        transformed parameters {
          real apparent = 0.9 * prevalence + (1 - specificity) * (1 - prevalence);
        }
        model {
          prevalence ~ beta(1, 1);
          false_pos ~ binomial(controls, 1 - specificity);
          positive ~ binomial(tested, apparent);
        }""",
        _screening,
    ),
    "team strengths": Case(
        "collinear",
        True,
        """
        data { int G; int T; array[G] int home; array[G] int away; vector[G] margin; }
        parameters { vector[T] strength; real advantage; real<lower=0> sigma; }
        model {
          strength ~ normal(0, 1000);
          advantage ~ normal(0, 10);
          sigma ~ cauchy(0, 5);
          margin ~ normal(advantage + strength[home] - strength[away], sigma);
        }""",
        _league,
    ),
    "saturation never reached": Case(
        "collinear",
        True,
        """
        functions { real velocity(real s, real top, real half) { return top * s / (half + s); } }
        data { int N; array[N] real conc; array[N] real rate; }
        parameters { real<lower=0> Vmax; real<lower=0> Km; real<lower=0> sigma; }
        model {
          Vmax ~ lognormal(5, 3);
          Km ~ lognormal(4, 3);
          sigma ~ normal(0, 1);
          for (i in 1:N) rate[i] ~ normal(velocity(conc[i], Vmax, Km), sigma);
        }""",
        _enzyme,
    ),
    "intercept beside cutpoints": Case(
        "collinear",
        False,
        """
        data { int N; int K; vector[N] x; array[N] int<lower=1, upper=K> rating; }
        parameters { real alpha; real beta; ordered[K - 1] cuts; }
        model {
          beta ~ normal(0, 2);
          rating ~ ordered_logistic(alpha + beta * x, cuts);
        }""",
        _ratings,
    ),
    "one factor, free signs": Case(
        "multimodal",
        False,
        """
        data { int N; int P; matrix[N, P] Y; }
        parameters { vector[P] lambda; vector[N] eta; vector<lower=0>[P] psi; }
        model {
          eta ~ std_normal();
          lambda ~ normal(0, 1);
          psi ~ lognormal(-0.5, 0.4);
          for (p in 1:P) col(Y, p) ~ normal(lambda[p] * eta, psi[p]);
        }""",
        _questionnaire,
    ),
    # The mirrored mode, with the first loading pressed against 0, holds next to no mass, so
    # starting the chains in the main mode cures this one without changing the posterior.
    "one factor, first loading positive": Case(
        "stuck",
        True,
        """
        data { int N; int P; matrix[N, P] Y; }
        parameters {
          real<lower=0> first; vector[P - 1] rest;
          vector[N] score; vector<lower=0>[P] resid;
        }
        transformed parameters { vector[P] loading = append_row(first, rest); }
        model {
          score ~ normal(0, 1);
          first ~ normal(0, 1);
          rest ~ normal(0, 1);
          resid ~ gamma(4, 6);
          for (j in 1:P) Y[, j] ~ normal(score * loading[j], resid[j]);
        }""",
        _battery,
    ),
    "hidden Markov states": Case(
        "multimodal",
        False,
        """
        data { int T; array[T] real y; }
        parameters { array[2] simplex[2] move; vector[2] mu; real<lower=0> sigma; }
        model {
          vector[2] fwd;
          mu ~ normal(0, 3);
          sigma ~ exponential(1);
          for (k in 1:2) fwd[k] = normal_lpdf(y[1] | mu[k], sigma);
          for (t in 2:T) {
            vector[2] prev = fwd;
            for (k in 1:2)
              fwd[k] = log_sum_exp(prev[1] + log(move[1, k]), prev[2] + log(move[2, k]))
                       + normal_lpdf(y[t] | mu[k], sigma);
          }
          target += log_sum_exp(fwd);
        }""",
        _regimes,
    ),
    "mixture of regressions": Case(
        "multimodal",
        False,
        """
        data { int N; vector[N] x; vector[N] y; }
        parameters {
          real a1; real b1; real a2; real b2;
          real<lower=0> s; real<lower=0, upper=1> share;
        }
        model {
          a1 ~ normal(0, 3); b1 ~ normal(0, 3);
          a2 ~ normal(0, 3); b2 ~ normal(0, 3);
          s ~ normal(0, 1);
          share ~ beta(3, 3);
          for (i in 1:N) {
            real one = log(share) + normal_lpdf(y[i] | a1 + b1 * x[i], s);
            real two = log1m(share) + normal_lpdf(y[i] | a2 + b2 * x[i], s);
            target += log_sum_exp(one, two);
          }
        }""",
        _two_lines,
    ),
    "a ward with no events": Case(
        "improper",
        False,
        """
        data { int N; int W; array[N] int ward; vector[N] days; array[N] int falls; }
        transformed data { vector[N] log_days = log(days); }
        parameters { vector[W] log_rate; }
        model { falls ~ poisson_log(log_days + log_rate[ward]); }
        generated quantities { vector[W] rate = exp(log_rate); }""",
        _wards,
    ),
    "two sites, no hyperpriors": Case(
        "improper",
        False,
        """
        data { int N; int J; int site[N]; vector[N] y; }
        parameters { real grand; real<lower=0> between; real<lower=0> within; vector[J] m; }
        model {
          m ~ normal(grand, between);
          for (n in 1:N) y[n] ~ normal(m[site[n]], within);
        }""",
        _two_sites,
    ),
    "trade balance in dollars": Case(
        "scale",
        True,
        """
        data { int N; int K; matrix[N, K] X; vector[N] y; }
        parameters { vector[K] beta; real<lower=0> sigma; }
        model {
          beta ~ normal(0, 10);
          sigma ~ student_t(3, 0, 2.5);
          y ~ normal(X * beta, sigma);
        }""",
        _countries,
    ),
    "decay per second": Case(
        "scale",
        True,
        """
        data { int N; vector[N] seconds; vector[N] mass; }
        parameters { real start; real k; real<lower=0> noise; }
        model {
          vector[N] curve = start * exp(-k * seconds);
          start ~ normal(5, 2);
          k ~ normal(0, 1e-7);
          noise ~ exponential(2);
          mass ~ normal(curve, noise);
        }""",
        _decay,
    ),
    "house prices, unit priors": Case(
        "prior",
        False,
        """
        data { int<lower=0> N; vector[N] area; vector[N] price; }
        parameters { real alpha; real beta; real<lower=0> sigma; }
        model {
          alpha ~ normal(0, 10);
          beta ~ normal(0, 10);
          sigma ~ cauchy(0, 5);
          price ~ normal(alpha + beta * area, sigma);
        }""",
        _houses,
    ),
    "milliseconds, priors in seconds": Case(
        "prior",
        False,
        """
        data { int N; array[N] int<lower=0, upper=1> cue; array[N] real rt; }
        parameters { real baseline; real effect; real<lower=0> sigma; }
        model {
          target += normal_lpdf(baseline | 0.5, 0.2);
          target += normal_lpdf(effect | 0, 0.1);
          target += exponential_lpdf(sigma | 5);
          for (n in 1:N) target += normal_lpdf(rt[n] | baseline + effect * cue[n], sigma);
        }""",
        _reactions,
    ),
}
