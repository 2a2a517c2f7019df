"""Fills variables from tables of another shape: long tables, and ragged groups."""
