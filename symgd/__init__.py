"""Minimize, fit and check formulas, with gradients derived and compiled for you."""
