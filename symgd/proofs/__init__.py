"""Proofs that a minimum is global: from the form of a formula, or by branch and bound."""
