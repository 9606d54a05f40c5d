"""Solving the blocks of a plan: NUTS, Gibbs, EM, bridge sampling, and their diagnostics."""
