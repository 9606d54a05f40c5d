"""Exact elimination over plain arrays, batched over rows and posterior draws."""
