"""Worked solutions, and the marking of answers: one at a time, or a class's."""
