"""Checks values against their declarations: types, blanks, sizes and bounds."""
