"""Scaled likelihoods to words."""
