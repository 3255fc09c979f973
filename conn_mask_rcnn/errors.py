"""The error that the command line reports without a traceback, and text that is safe to show."""


class UserError(ValueError):
    """Something that the user can fix. The message names the file or key, and the cause."""

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


def printable(text: object) -> str:
    """Spell out line breaks, control characters and undecodable bytes, as Python does."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
