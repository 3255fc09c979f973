"""The `connnet` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(args) -> exit status`.
They import the library inside `run`, so that `--help` answers at once.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from conn_mask_rcnn.errors import UserError, needing_extras
from conn_mask_rcnn.registries import import_extension

COMMANDS = {
    "predict": "find and cut out the salient objects in photos and videos",
    "serve": "answer over HTTP, with a page to click on",
    "convert": "turn a dataset into COCO JSON, found by name in training",
    "train": "train or evaluate a model with Detectron2",
    "evaluate": "score the saliency maps or instances of any method",
    "export": "write a model as one ONNX file",
    "report": "compare methods on datasets: a paper's tables and figures, and a web page",
    "study": "pick a schedule by k-fold validation, then repeat the training",
    "benchmark": "time each feature beside its peer",
    "demo": "run the whole job on a generated dataset",
}

# Warnings that a user cannot act on: Detectron2's old calls, and Pillow's before our own refusal.
_LIBRARY_NOISE = (
    "torch.meshgrid: in an upcoming release",
    "TypedStorage is deprecated",
    "Image size .* exceeds limit",
    "(Possibly c|C)orrupt EXIF data",
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="connnet", description="Salient segmentation by pixel connectivity."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(arguments, argparse.Namespace(command_line=arguments))
    for message in _LIBRARY_NOISE:
        warnings.filterwarnings("ignore", message)
    try:
        with needing_extras():
            for module in getattr(args, "imports", ()):
                import_extension(module)
            return int(command.run(args))
    except (UserError, OSError) as error:
        message = str(error)
    except KeyboardInterrupt:
        return 130
    print(f"connnet {args.command}: error: {message}", file=sys.stderr)
    return 1
