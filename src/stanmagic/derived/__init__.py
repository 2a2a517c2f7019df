"""Replicates, log-likelihoods, means and log priors, from a program's model block alone."""
