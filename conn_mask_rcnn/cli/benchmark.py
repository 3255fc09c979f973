"""`connnet benchmark`."""

import argparse
import shlex
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from conn_mask_rcnn.benchmark.groups import GROUPS
from conn_mask_rcnn.checkpoints.zoo import ZOO_NAMES, find_weights
from conn_mask_rcnn.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "groups:\n" + "\n".join(f"  {n:<22}{g.summary}" for n, g in GROUPS.items())
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="groups, or patterns like 'gpu-*'")
    add("--output", "-o", type=Path, default=Path("output/benchmarks"), metavar="DIR")
    add("--device", default="auto", help="for the gpu-* groups: auto, cuda, or cpu to rehearse")
    add("--quick", action="store_true", help="rehearse on few inputs")
    add("--duts", type=Path, metavar="FOLDER", help="the DUTS release (default: generated photos)")
    add("--mattes", type=Path, metavar="FOLDER", help="images/ and alpha/, of the same names")
    add("--davis", type=Path, metavar="FOLDER", help="the validation clips of DAVIS 2016")
    add("--objects-set", metavar="NAME", help="a converted set, for the parity of max F")
    add("--instances-set", metavar="NAME", help="a converted set, for the parity of AP")
    add("--rcnn-weights", default="", metavar="FILE", help="trained with mask_rcnn.yaml")
    add("--conn-rcnn-weights", default="", metavar="FILE", help="trained with conn_mask_rcnn.yaml")
    for name in ZOO_NAMES:
        add(f"--{name}-model", dest=name, default=name, metavar="FILE", help=f"in place of {name}")


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.benchmark.report import Report, describe_hardware
    from conn_mask_rcnn.benchmark.suite import run_groups
    from conn_mask_rcnn.benchmark.workload import Workload
    from conn_mask_rcnn.inference.devices import choose_device

    names = _select(args.only)
    models = {name: getattr(args, name) for name in ZOO_NAMES}
    models |= {"mask_rcnn": args.rcnn_weights, "conn_mask_rcnn": args.conn_rcnn_weights}
    for model in set(models.values()) - {"", *ZOO_NAMES}:
        find_weights(model)  # now, and not minutes into the run
    device = choose_device(args.device)
    report = Report(args.output, describe_hardware(device))
    command = shlex.join(["connnet", *args.command_line])
    with tempfile.TemporaryDirectory(prefix="connnet-benchmark-") as scratch:
        sets = args.objects_set, args.instances_set
        work = Workload(
            Path(scratch), device, models, args.duts, *sets, args.quick, args.mattes, args.davis
        )
        failed = run_groups(names, work, report, command, force_cpu=args.device == "cpu")
    print(f"Wrote {report.markdown} and {report.json}")
    if failed:
        print(f"connnet benchmark: error: {', '.join(failed)} failed", file=sys.stderr)
    return 1 if failed else 0


def _select(patterns: list[str]) -> list[str]:
    names = []
    for pattern in patterns:
        if not (matches := [name for name in GROUPS if fnmatch(name, pattern)]):
            raise UserError(f"{pattern}: no such group. There are {', '.join(GROUPS)}")
        names += matches
    return list(dict.fromkeys(names))
