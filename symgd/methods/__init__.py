"""Ways to go downhill, and the verdict on where they end."""
