"""A formula as a graph of operations: nodes, ops, derivatives and rewrites."""
