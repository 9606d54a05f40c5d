"""Markov random fields on plain arrays: P(x) = prod_c phi_c(x_c) / Z, with one potential per clique."""
