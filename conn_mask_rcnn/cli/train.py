"""`connnet train`, which tools/train_net.py runs too."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from conn_mask_rcnn.cli.model_options import add_import_option
from conn_mask_rcnn.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        metavar="FILE",
        help="a YAML file, or the name of a shipped one such as connnet_fpn "
        "(default: the config inside MODEL.WEIGHTS, or with --resume that of OUTPUT_DIR)",
    )
    parser.add_argument("--eval-only", action="store_true", help="only score MODEL.WEIGHTS")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="continue the run in OUTPUT_DIR")
    earlier.add_argument("--overwrite", action="store_true", help="replace the run in OUTPUT_DIR")
    parser.add_argument("--num-gpus", type=int, default=1, help="processes on each machine")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of machine 0")
    add_import_option(parser)
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="config overrides")


def run(args: argparse.Namespace) -> int:
    import detectron2  # noqa: F401 (first, as its install brings all else that may be missing)

    from conn_mask_rcnn.inference.devices import choose_device
    from conn_mask_rcnn.plugin.model_zoo import get_checkpoint_url
    from conn_mask_rcnn.plugin.unused_keys import ALL_RULES, refuse_unused_keys
    from conn_mask_rcnn.training import processes
    from conn_mask_rcnn.training.run import evaluate, train

    overrides = args.opts
    if args.eval_only and args.config_file and not args.resume:
        with suppress(UserError):  # a zoo config names the weights that its training starts from
            overrides = ["MODEL.WEIGHTS", get_checkpoint_url(args.config_file), *overrides]
    cfg = _read_config(args.config_file, overrides, resume=args.resume)
    if not args.eval_only:  # all at once, and before any data is read
        refuse_unused_keys(cfg, ALL_RULES)
    if args.num_gpus * args.num_machines > 1 and not processes.is_launched():
        return processes.launch(
            args.command_line, args.num_gpus, args.num_machines, args.machine_rank, args.dist_url
        )
    with processes.process_group(choose_device(cfg.MODEL.DEVICE)):
        if args.eval_only:
            evaluate(cfg, resume=args.resume)
        else:
            train(cfg, resume=args.resume, overwrite=args.overwrite)
    return 0


def _read_config(config_file: str | None, overrides: list[str], *, resume: bool) -> Any:
    from conn_mask_rcnn.checkpoints.header import read_header
    from conn_mask_rcnn.checkpoints.run_folder import RunFolder, config_beside
    from conn_mask_rcnn.checkpoints.zoo import find_weights, is_foreign
    from conn_mask_rcnn.plugin.configuration import load_config, restore_config

    given = dict(zip(overrides[::2], overrides[1::2], strict=False))
    if not config_file and resume and "OUTPUT_DIR" in given:
        config_file = str(RunFolder(given["OUTPUT_DIR"]).config)
    if config_file:
        return load_config(config_file, overrides)
    weights = given.get("MODEL.WEIGHTS")
    if not weights:
        raise UserError("give --config-file, or MODEL.WEIGHTS to use the config inside it")
    if is_foreign(weights):
        # A config that came with a checkpoint cannot vouch for it.
        return load_config(
            config_beside(Path(weights)), ["MODEL.ALLOW_PICKLE", "False", *overrides]
        )
    return restore_config(read_header(find_weights(weights)), overrides)
