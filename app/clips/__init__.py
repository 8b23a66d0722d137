"""Finding, listing and reading the clips that a model is trained or measured on."""
