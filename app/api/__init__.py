"""The Python API. docs/python-api.md describes it."""
