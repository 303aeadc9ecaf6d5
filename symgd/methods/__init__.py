"""Each method as a run: its steps counted and recorded, and its end judged."""
