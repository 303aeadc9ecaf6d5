"""Fitting a formula to data."""
