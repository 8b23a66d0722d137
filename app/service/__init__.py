"""`lipbus serve`: recognition as a service for other programs."""
