"""Marginal effects and contrasts: the expected outcome, averaged over the fitted rows."""
