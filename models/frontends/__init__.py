"""Sound and pictures to one row of numbers a tick."""
