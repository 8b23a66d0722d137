"""The graph's stages, each one streaming object that knows no socket."""
