"""Fully Bayesian graphical models."""
