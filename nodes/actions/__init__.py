"""Nodes that act on commands. docs/actions.md describes them."""
