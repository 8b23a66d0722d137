"""What may be said, and how it is spelt in units."""
