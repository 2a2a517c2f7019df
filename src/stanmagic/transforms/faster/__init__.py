"""Rewrites the text that is built, so that the same log density has a cheaper gradient."""
