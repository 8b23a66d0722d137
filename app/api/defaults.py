"""Defaults that the API and the command share."""

DEFAULT_MODEL = "english"
