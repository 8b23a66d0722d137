"""Sound and pictures on one 30 Hz grid, by capture time."""
