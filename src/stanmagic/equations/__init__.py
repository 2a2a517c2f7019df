"""A model as mathematics. What cannot be shown to mean the same as an equation stays code."""
