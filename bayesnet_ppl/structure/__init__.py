"""Scores of graphs, searches for the best, and the posterior over all of them."""
