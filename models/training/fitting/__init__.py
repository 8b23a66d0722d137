"""Projections and SVMs."""
