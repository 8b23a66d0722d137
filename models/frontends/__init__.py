"""Sound and pictures to one row of numbers a tick. Each kind of front end is one file here."""
