"""The error that the command line reports without a traceback."""


class UserError(ValueError):
    """Something that the user can fix. The message names the file or key, and the cause."""
