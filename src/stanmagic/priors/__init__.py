"""Prior sensitivity, and refits with other numbers in the priors."""
