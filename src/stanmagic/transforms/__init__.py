"""Writes Stan from a model block: its replay in generated quantities, and programs of its prior."""
