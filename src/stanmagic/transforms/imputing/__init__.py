"""Rewrites a program so that the missing values of its data are estimated."""
