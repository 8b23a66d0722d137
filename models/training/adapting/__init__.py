"""Fitting a model to a new person."""
