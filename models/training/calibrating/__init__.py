"""Trials on held-out takes, and all that is learnt from them."""
