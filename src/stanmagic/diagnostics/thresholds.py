"""The limits past which a fit is in trouble, after Vehtari et al. (2021) and Stan's guide."""

ESS_PER_CHAIN = 100
RHAT = 1.01
RHAT_FAILS = 1.05
EBFMI = 0.3
# The rest are our own. PRIOR_TAIL is the prior's probability beyond the posterior's median, and
# is that of 3.9 sds in a normal.
PRIOR_TAIL = 5e-5
PRIOR_EDGE = 5e-3  # The same, for a posterior that is pressed against the end of a uniform.
PRIOR_HOLDS = 3  # Sds of the posterior under a far wider prior, between it and the fit's own.
