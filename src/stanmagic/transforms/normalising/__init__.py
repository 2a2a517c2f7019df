"""Rewrites a model block, with the same density, into forms whose terms can be read."""
