"""The arithmetics that a graph can be evaluated in, one to a module."""
