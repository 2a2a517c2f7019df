"""Writes a fit to a file, and reads every format that a release has written."""
