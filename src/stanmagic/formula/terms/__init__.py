"""The kinds of term. Each gives its own Stan, data, default priors and roles."""
