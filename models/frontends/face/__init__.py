"""Finding a face and keeping its mouth still."""
