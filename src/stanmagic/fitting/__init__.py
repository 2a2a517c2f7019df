"""Fits a program to its data, runs the experiments that the draws call for, and mends a fit."""
