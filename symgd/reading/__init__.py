"""Text, sympy expressions and table files in."""
