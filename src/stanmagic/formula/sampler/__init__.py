"""A second program for a formula, which has the same posterior in a form that samples faster."""
