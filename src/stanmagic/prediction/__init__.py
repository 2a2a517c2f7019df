"""Predictions and expected values for new rows."""
