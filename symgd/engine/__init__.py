"""An update rule: traced into a graph, fused with the gradient, and run."""
