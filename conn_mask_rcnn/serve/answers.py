"""From an upload to its response. Several threads do this at once."""

import base64
import io
import json
from collections.abc import Collection
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from conn_mask_rcnn.drawing.overlays import COLOURS
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.media.decoding import open_image
from conn_mask_rcnn.media.encoding import encode_picture
from conn_mask_rcnn.predict import contents
from conn_mask_rcnn.predict.options import choice_of, style_of
from conn_mask_rcnn.predict.outputs import CUTOUT_STYLES, LOSSY_SUFFIXES, OUTPUTS
from conn_mask_rcnn.serve import previews
from conn_mask_rcnn.serve.limits import Limits
from conn_mask_rcnn.serve.query import Query, parse_query

PICTURES = [name for name, output in OUTPUTS.items() if output.is_one_file]
# Pillow reads many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
_MEDIA_TYPES = {".png": "image/png", ".webp": "image/webp", ".jpg": "image/jpeg"}


class Upload(NamedTuple):
    body: bytes  # a photo, or a sealed preview
    media_type: str
    query: Query


class Answers:
    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self._predictor, self._limits = predictor, limits
        self._seal = previews.Seal()

    def picture(self, name: str, upload: Upload) -> Response:
        """The file that `connnet predict --save NAME` writes."""
        output, args = OUTPUTS[name], parse_query(upload.query)
        suffix = f".{args.format}" if args.format else output.suffixes[0]
        if suffix not in output.suffixes:
            raise UserError(f"/{name} has no format {args.format}: it gives a PNG")
        style = style_of(args)
        _refuse(name, style.given(field for field in CUTOUT_STYLES if field not in output.styles))
        if style.quality is not None and suffix not in LOSSY_SUFFIXES:
            raise UserError("a PNG has no quality: that is for the formats jpg and webp")
        if style.canvas is not None:
            self._check_size("the canvas", *style.canvas)
        predictor = self._predictor.for_cutouts() if output.is_cut_out else self._predictor
        found = choice_of(args).apply(self._predict(upload, predictor))
        context = contents.Context(self._predictor.model, style.for_format(suffix), in_place=True)
        pixels = next(getattr(contents, output.make)(found, context))
        photo, file = found.subject.photo, io.BytesIO()
        profile = photo.profile if output.shows_photo else None
        encode_picture(file, pixels, suffix, profile, photo.dpi, style.quality)
        return Response(file.getvalue(), media_type=_MEDIA_TYPES[suffix])

    def instances(self, upload: Upload) -> Response:
        args = parse_query(upload.query)
        _refuse("instances", style_of(args).given([*CUTOUT_STYLES, "quality"]))
        _refuse("instances", ["format"] if args.format else [])
        found = choice_of(args).apply(self._predict(upload, self._predictor))
        return JSONResponse(self._described(found))

    def preview(self, upload: Upload) -> Response:
        """All that the page needs of a photo. Its masks and points are at the preview's size."""
        _refuse("preview", ["options"] if upload.query else [])
        found = self._predict(upload, self._predictor)
        height, width = found.subject.photo.pixels.shape[:2]
        preview = previews.Preview.of(found)
        small = self._predictor.from_maps(*preview)
        return JSONResponse(
            {
                "width": width,
                "height": height,
                "picture": "data:image/webp;base64," + base64.b64encode(preview.webp).decode(),
                "sealed": self._seal.close(preview),
                "instances": self._described(small)["instances"],
                "points": previews.inner_points(small),
                "can_choose": small.masks is not None,
                "can_add": preview.maps.rows is not None,
                "colours": COLOURS,
            }
        )

    def _described(self, found: Prediction) -> dict[str, Any]:
        height, width = found.subject.photo.pixels.shape[:2]
        text = next(contents.coco_results(found, contents.Context(self._predictor.model)))
        size = {"width": width, "height": height}
        return size | {"confidence": found.confidence, "instances": json.loads(text)[1]}

    def _predict(self, upload: Upload, predictor: Predictor) -> Prediction:
        if upload.media_type == previews.MEDIA_TYPE:
            return predictor.from_maps(*self._seal.open(upload.body))
        if upload.media_type == "multipart/form-data":
            raise HTTPException(415, "the body is a form: send the photo's own bytes")
        file = io.BytesIO(upload.body)
        file.name = "the body"
        with open_image(file, _FORMATS) as image:
            self._check_size("the photo", *image.size)
        [[found]] = predictor.working_batches([file])
        if isinstance(found, UserError):
            raise found
        return found

    def _check_size(self, name: str, width: int, height: int) -> None:
        if width * height > (limit := self._limits.megapixels) * 1e6:
            raise HTTPException(413, f"{name} is {width} x {height}: the limit is {limit:g} MP")


def _refuse(path: str, unused: Collection[str]) -> None:
    if unused:
        raise UserError(f"/{path} has no {' and no '.join(unused)}")
