"""Describes a fit for a paper or a piece of homework."""
