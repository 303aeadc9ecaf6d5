"""The verdict on a point: whether it is a minimum and, if not, where the way down leads."""
