"""Computes a large replay's log-likelihoods, means and replicates in NumPy.

Stan writes each number as text, which takes far longer than computing it. So `model_block` reads
the program into lazy arrays (`lazy_arrays`), from a table of functions (`array_functions`) and one
of distributions (`array_distributions`). On every use, `against_stan` compares the result with
Stan's replay for all the rows at a few draws. What is not understood, or differs, is left to Stan.
"""
