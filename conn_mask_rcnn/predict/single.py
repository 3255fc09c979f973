"""One photo to one file, or from and to a pipe."""

import sys
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.decoding import open_image
from conn_mask_rcnn.media.encoding import encode_picture, write_picture
from conn_mask_rcnn.media.images import ImageSource
from conn_mask_rcnn.media.listing import naming
from conn_mask_rcnn.ownership import PRODUCER, is_sealed, not_ours, seal
from conn_mask_rcnn.predict.pictures import PHOTO_KINDS, Style, draw, is_empty
from conn_mask_rcnn.predict.summary import Summary

PIPE = Path("-")


def check_target(source: Path, target: Path, *, overwrite: bool) -> None:
    """An earlier result may be replaced, another file with `overwrite`, and the input never."""
    if target == PIPE or not target.exists():
        return
    if source.exists() and target.samefile(source):
        raise UserError(f"{source} is the input, and would be replaced: change --output")
    if not (overwrite or target.stat().st_size == 0 or _is_result(target)):
        raise UserError(f"{not_ours(target, '--output')}, or add --overwrite")


def predict_one(
    predictor: Predictor, source: Path, target: Path, kind: str, style: Style, suffix: str
) -> Summary:
    [[found]] = predictor.working_batches([_readable_twice(source)])
    if isinstance(found, UserError):
        raise found
    photo = found.subject.photo
    picture = draw(kind, found, style.for_format(suffix), in_place=True)
    profile = photo.profile if kind in PHOTO_KINDS else None
    if target == PIPE:
        encode_picture(sys.stdout.buffer, picture, suffix, profile, PRODUCER)
        sys.stdout.buffer.flush()
    else:
        write_picture(target, picture, profile, PRODUCER)
        seal(target)
    notes = naming("only the first page or frame was read of", [source] * photo.has_more_frames)
    return Summary("photos", 1, empty=int(is_empty(found)), notes=notes)


def _readable_twice(source: Path) -> ImageSource:
    """A photo's header is read before the rest, which a pipe such as `<(curl ...)` cannot do."""
    if source == PIPE:
        return sys.stdin.buffer
    return source.read_bytes() if source.is_fifo() else source


def _is_result(path: Path) -> bool:
    with suppress(UserError), open_image(path) as image:
        return image.getexif().get(ExifTags.Base.Software) == PRODUCER and is_sealed(path)
    return False
