"""From transcripts to a unit for every tick."""
