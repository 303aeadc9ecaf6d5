"""Ways to go downhill. None of them judges where it ends."""
