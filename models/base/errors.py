"""The errors that are fit to show a user as they are."""


class InputError(ValueError):
    """A file, setting or value cannot be used. The message names the cause and is fit to show."""


class GraphError(RuntimeError):
    """A running graph or pool of workers cannot go on. The message names the part and the cause."""
