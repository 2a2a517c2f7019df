"""Runs compiled programs, and reads what they write."""
