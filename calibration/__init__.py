"""Simulation-based calibration of every route. See docs/calibration.md."""
