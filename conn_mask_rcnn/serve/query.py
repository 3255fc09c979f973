"""A request's query, read as the options of `connnet predict`."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from PIL import ImageColor

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.subject import BLUR
from conn_mask_rcnn.predict.options import add_result_options
from conn_mask_rcnn.predict.outputs import PHOTO_SUFFIXES

Query = Sequence[tuple[str, str]]

# Each point is work for the server, and the maps can number no more objects than this.
_MAX_OPTIONS = 254
# How HTTP clients spell a flag's value.
_IS_SET = {"": True, "true": True, "1": True, "false": False, "0": False}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"the query: {message}")


def parse_query(query: Query) -> argparse.Namespace:
    """`crop&margin=0.1` is `--crop --margin 0.1`. No option in it can name a file."""
    if len(query) > _MAX_OPTIONS:
        raise UserError(f"the query has {len(query)} options: the limit is {_MAX_OPTIONS}")
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_result_options(parser)
    parser.add_argument("--format", choices=[suffix[1:] for suffix in PHOTO_SUFFIXES])
    words = []
    for key, value in query:
        is_flag = parser.get_default(key) is False
        if not (is_flag and value.lower() in _IS_SET):
            words.append(f"--{key}={value}")
        elif _IS_SET[value.lower()]:
            words.append(f"--{key}")
    args = parser.parse_args(words)
    if args.background not in (None, BLUR):
        # The command takes any other text for a picture's path.
        try:
            ImageColor.getrgb(args.background)
        except ValueError:
            raise UserError(
                f"the background {args.background!r:.60} is no colour and not 'blur'. Write a "
                "colour as white or %2300b140"
            ) from None
    return args
