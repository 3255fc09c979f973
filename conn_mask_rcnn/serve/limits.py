"""How much a server takes on. `--help` reads this, so it imports no heavy library."""

from dataclasses import dataclass

from conn_mask_rcnn.errors import UserError


@dataclass(frozen=True)
class Limits:
    """
    Attributes:
        megabytes: of a request's body.
        megapixels: of a photo, and of a canvas.
        requests: those under way at once: arriving, waiting for a worker, or being worked on.
        upload_seconds: how long a body may take to arrive.
    """

    megabytes: float = 50
    megapixels: float = 64
    requests: int = 16
    upload_seconds: float = 60

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if not limit > 0:
                raise UserError(f"the limit on {name} is {limit}: it must be above 0")
