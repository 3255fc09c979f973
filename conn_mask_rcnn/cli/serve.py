"""`connnet serve`."""

import argparse

from conn_mask_rcnn.cli.model_options import add_model_options, add_runtime_options, predictor_of
from conn_mask_rcnn.serve.limits import Limits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: %(default)s)")
    add("--port", type=int, default=8000, help="0 is any free one (default: %(default)s)")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name by which clients reach it. Addresses and localhost need none",
    )
    add(
        "--max-megabytes",
        type=float,
        default=Limits.megabytes,
        metavar="N",
        help="of an upload (default: %(default)s)",
    )
    add(
        "--max-megapixels",
        type=float,
        default=Limits.megapixels,
        metavar="N",
        help="of a photo or a canvas (default: %(default)s)",
    )
    add(
        "--max-requests",
        type=int,
        default=Limits.requests,
        metavar="N",
        help="under way or waiting at once (default: %(default)s)",
    )
    add_model_options(parser)
    add_runtime_options(parser)
    parser.set_defaults(model="instances")


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.serve.app import create_server, listen

    limits = Limits(args.max_megabytes, args.max_megapixels, args.max_requests)
    with listen(args.host, args.port) as listener:
        predictor = predictor_of(args)
        server = create_server(predictor, limits, [args.host, *args.allow_host])
        host = f"[{args.host}]" if ":" in args.host else args.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        print(f"Serving {predictor.model.label} on {predictor.device} at {url}", flush=True)
        server.run([listener])
    return 0
