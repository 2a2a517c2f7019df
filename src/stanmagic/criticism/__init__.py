"""Model criticism and comparison: LOO, cross-validation, LOO-PIT and R²."""
