"""The options that shape a result, for every command that takes them.

`--help` reads this module, so its functions import the library only when they are called.
"""

import argparse
from typing import TYPE_CHECKING

from conn_mask_rcnn.errors import UserError

if TYPE_CHECKING:
    from conn_mask_rcnn.predict.choice import Choice
    from conn_mask_rcnn.predict.style import Style


def add_result_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how results look").add_argument
    add(
        "--background",
        metavar="COLOR|PICTURE|blur",
        help="what cut-outs are put on, as in white, '#00b140' or beach.jpg (default: nothing)",
    )
    add("--crop", action="store_true", help="crop cut-outs to their subject")
    add(
        "--canvas",
        type=_size,
        metavar="WxH",
        help="the size of thumbnails and cut-outs, with the subject scaled and centred",
    )
    add(
        "--margin",
        type=float,
        metavar="SHARE",
        help="around the subject: a share of its size, or of the canvas (default: 0.05)",
    )
    add("--quality", type=int, metavar="1..100", help="of JPEG (default: 95) and WebP (90)")

    add = parser.add_argument_group("which objects they hold").add_argument
    add(
        "--instance",
        action="append",
        type=int,
        metavar="N",
        help="the one that an overlay gives this number, from 1. Repeat it for more",
    )
    for name, meaning in (("--point", "add"), ("--not-point", "leave out")):
        text = f"{meaning} the object at this pixel. Repeat it for more"
        add(name, action="append", type=_point, metavar="X,Y", help=text)
    add("--box", type=_box, metavar="X0,Y0,X1,Y1", help="add the objects in this rectangle")


def style_of(args: argparse.Namespace) -> "Style":
    from conn_mask_rcnn.drawing.framing import check_margin, checked_size
    from conn_mask_rcnn.inference.subject import DEFAULT_MARGIN, read_background
    from conn_mask_rcnn.predict.style import Style

    margin = DEFAULT_MARGIN if args.crop and args.margin is None else args.margin
    canvas = None if args.canvas is None else checked_size(args.canvas)
    check_margin(margin or 0, on_canvas=canvas is not None)
    if args.quality is not None and not 1 <= args.quality <= 100:
        raise UserError(f"the quality is {args.quality}: it goes from 1 to 100")
    background = None if args.background is None else read_background(args.background)
    return Style(background, margin, canvas, args.quality)


def choice_of(args: argparse.Namespace) -> "Choice":
    from conn_mask_rcnn.predict.choice import Choice

    numbers, points, not_points = (
        tuple(values or ()) for values in (args.instance, args.point, args.not_point)
    )
    if numbers and min(numbers) < 1:
        raise UserError(f"there is no instance {min(numbers)}: they are numbered from 1")
    return Choice(numbers, points, not_points, args.box)


def _size(text: str) -> tuple[int, ...]:
    return _numbers(text.lower(), int, "x", "1280x720")


def _point(text: str) -> tuple[float, ...]:
    return _numbers(text, float, ",", "420,310")


def _box(text: str) -> tuple[float, ...]:
    return _numbers(text, float, ",", "40,30,420,310")


def _numbers[Number: (int, float)](
    text: str, number: type[Number], separator: str, example: str
) -> tuple[Number, ...]:
    """As many as the example has."""
    try:
        numbers = tuple(number(word) for word in text.split(separator))
    except ValueError:
        numbers = ()
    if len(numbers) != len(example.split(separator)):
        raise argparse.ArgumentTypeError(f"{text!r} is not written as in {example}")
    return numbers
