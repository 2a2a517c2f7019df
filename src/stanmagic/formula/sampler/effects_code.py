"""The Stan that turns the sampler's coordinates into all of a formula's effect sets.

It reads their number, sizes and nesting from the data, so one build serves any groupings.
`geometry.py` says what its numbers mean.
"""

from stanmagic.data.formula_record import PriorChoice
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import VectorPrior
from stanmagic.formula.stan_parts import StanParts

SD = PriorVariable("effect_sd", "positive", PriorChoice("exponential", (1,)), "n_terms")
EFFECTS = "effects"

_FUNCTIONS = """\
matrix part_of(data vector numbers, int start, int n_rows, int n_columns) {
  return to_matrix(segment(numbers, start, n_rows * n_columns), n_rows, n_columns);
}
// Multiplies x by I + left * right'.
vector turned(vector x, data vector left, data vector right, int start, int rank) {
  if (rank == 0) return x;
  vector[rank] along = part_of(right, start, rows(x), rank)' * x;
  return x + part_of(left, start, rows(x), rank) * along;
}"""

_DATA = """\
int n_sets;
int n_terms;  // of all the sets
int n_effects;
array[n_sets] int members;
array[n_sets] int terms;
array[n_sets] int is_informed;  // with 0, the set is non-centred
array[n_sets] int follows_sigma;
real sigma_guess;
vector[n_effects] pulls;
int n_information;
vector[n_information] information;
array[n_sets] int turns;
int n_turned;
vector[n_turned] turn_left;
vector[n_turned] turn_right;
array[n_sets] int parents;
int n_inherited;
array[n_inherited] int inherited;  // the places of the parents' effects, or just past them
vector[n_terms] sd_unit;
vector[n_terms] sd_pace;
vector[n_terms] sd_start;
vector[n_terms] sd_least;
vector[n_terms] sd_inverse_range;
int n_pairs;
array[n_pairs] int pair_row;
array[n_pairs] int pair_column;
vector[n_pairs] pair_shape;"""

_PARAMETERS = """\
vector[n_terms] sd_free;
vector[n_pairs] pair_free;
vector[n_effects] effect_free;"""

_CHANGE = """\
vector[n_terms] effect_sd;
vector[n_terms] root_diagonal = rep_vector(1, n_terms);
vector[n_pairs] root_below;
vector[n_effects] effects;
real effects_density = 0;  // that of their prior, with the log Jacobian of the whole change
{
  // An sd is about linear in its coordinate where the data first see it, and exponential beyond.
  for (t in 1:n_terms) {
    real shifted = sd_free[t] + sd_start[t];
    real angle = sd_pace[t] * log1p_exp(shifted);
    real unbounded = sd_unit[t] * sinh(angle);
    real squeeze = 1 + unbounded * sd_inverse_range[t];
    effect_sd[t] = sd_least[t] + unbounded / squeeze;
    effects_density += log(cosh(angle) / square(squeeze)) + log_inv_logit(shifted);
  }
  // Under an LKJ prior, partial correlations have independent beta distributions.
  for (p in 1:n_pairs) {
    real stretch = cosh(pair_free[p]);
    root_below[p] = tanh(pair_free[p]) * root_diagonal[pair_row[p]];
    root_diagonal[pair_row[p]] /= stretch;
    effects_density -= 2 * pair_shape[p] * log(stretch);
  }
  int first_term = 0;
  int at = 1;
  int at_information = 1;
  int at_turn = 1;
  int at_inherited = 1;
  int pair = 1;
  for (s in 1:n_sets) {
    int J = members[s];
    int M = terms[s];
    int R = turns[s];
    matrix[M, M] root = rep_matrix(0, M, M);  // of the effects' covariance
    for (m in 1:M) root[m, m] = effect_sd[first_term + m] * root_diagonal[first_term + m];
    while (pair <= n_pairs && pair_row[pair] <= first_term + M) {
      root[pair_row[pair] - first_term, pair_column[pair] - first_term]
          = effect_sd[pair_row[pair]] * root_below[pair];
      pair += 1;
    }
    array[M] vector[J] z;  // standardised effects
    for (m in 1:M) z[m] = segment(effect_free, at + (m - 1) * J, J);
    if (is_informed[s]) {
      real sharpness = follows_sigma[s] ? square(sigma_guess / {sigma}) : 1;
      array[M] vector[J] pull;
      array[M, M] vector[J] factor;  // each direction's Cholesky factor of the precision of z
      for (m in 1:M) pull[m] = part_of(pulls, at, J, M) * (sharpness * root[:, m]);
      for (p in 1:parents[s]) {
        for (n in 1:M) {
          vector[at] earlier = append_row(head(effects, at - 1), 0);
          vector[J] above = earlier[segment(inherited, at_inherited, J)];
          above = turned(above, turn_right, turn_left, at_turn, R);
          for (m in 1:M) {
            pull[m] -= above .* (part_of(information, at_information + (n - 1) * M * J, J, M)
                                 * (sharpness * root[:, m]));
          }
          at_inherited += J;
        }
      }
      for (m in 1:M) {
        for (k in 1:m) {
          vector[M * M + 1] products;
          for (a in 1:M) {
            for (b in 1:M) products[(a - 1) * M + b] = sharpness * root[a, m] * root[b, k];
          }
          products[M * M + 1] = k == m;  // the prior, which a column of ones picks up
          vector[J] entry = part_of(information, at_information, J, M * M + 1) * products;
          for (i in 1:(k - 1)) entry -= factor[m, i] .* factor[k, i];
          if (k < m) {
            factor[m, k] = entry .* factor[k, k];
            pull[m] -= factor[m, k] .* pull[k];
          } else {
            factor[m, m] = inv_sqrt(entry);  // the diagonal is kept as its inverse
          }
        }
        pull[m] = pull[m] .* factor[m, m];
        effects_density += sum(log(factor[m, m]));
      }
      for (back in 1:M) {
        int m = M + 1 - back;
        z[m] += pull[m];
        for (k in (m + 1):M) z[m] -= factor[k, m] .* z[k];
        z[m] = z[m] .* factor[m, m];
      }
      at_information += J * (M * M + 1);
    }
    for (m in 1:M) {
      effects_density -= 0.5 * dot_self(z[m]);
      vector[J] effect = root[m, m] * z[m];
      for (k in 1:(m - 1)) if (n_pairs) effect += root[m, k] * z[k];
      effects[at:(at + J - 1)] = turned(effect, turn_left, turn_right, at_turn, R);
      at += J;
    }
    at_turn += J * R;
    first_term += M;
  }
}"""


def write_effects(parts: StanParts, sd_prior: VectorPrior, has_one_sigma: bool) -> None:
    """Add `effects`, with their prior. `sigma`, if there is one, must be declared already."""
    parts.functions.append(_FUNCTIONS)
    parts.data += _DATA.splitlines()
    parts.parameters.append(_PARAMETERS)
    parts.transformed_parameters.append(
        _CHANGE.replace("{sigma}", "sigma" if has_one_sigma else "1")
    )
    sd_prior.write(parts)
    parts.priors.append("target += effects_density;")
