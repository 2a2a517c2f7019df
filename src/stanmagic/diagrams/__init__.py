"""A model as a graph, with arrows from each variable to those that depend on it."""
