"""One photo to one file, or from and to a pipe."""

import sys
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags

from conn_mask_rcnn.data.decoding import open_image
from conn_mask_rcnn.data.encoding import encode_picture, write_picture
from conn_mask_rcnn.data.listing import naming
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.jobs.pictures import PHOTO_KINDS, Style, draw, is_empty
from conn_mask_rcnn.jobs.summary import Summary
from conn_mask_rcnn.ownership import PRODUCER, not_ours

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
    [[found]] = predictor.working_batches([sys.stdin.buffer if source == PIPE else source])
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
    notes = naming("only the first page or frame was read of", [source] * photo.has_more_frames)
    return Summary("photos", 1, empty=int(is_empty(found)), notes=notes)


def _is_result(path: Path) -> bool:
    with suppress(UserError), open_image(path) as image:
        return image.getexif().get(ExifTags.Base.Software) == PRODUCER
    return False
