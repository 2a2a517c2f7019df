"""Derives replicates, log-likelihoods, means and log priors from a program's model block alone.

The *replay* is a copy of the model block in generated quantities, hidden in the model's build
(`transforms/replay.py`). `replay_runs` runs it, `density_check` tests it against Stan's own log
density, and `quantities` turns its output into a fit's derived variables.

An *outcome* is a variable that the model block gives a distribution. Its *source* is the data that
it was computed from elementwise, as `log_y` is from `y`.
"""
