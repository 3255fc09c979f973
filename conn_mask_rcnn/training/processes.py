"""Setting up a training process, and several on one machine or many through torchrun."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

import torch
from detectron2.config import CfgNode

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.launching import is_launched, joined, local_rank
from conn_mask_rcnn.networks.build import check_test_augmentation
from conn_mask_rcnn.plugin.catalog import register_datasets
from conn_mask_rcnn.plugin.configuration import settle_config


def set_up_process(cfg: CfgNode) -> CfgNode:
    """Apply the keys that hold for the whole process, and return a settled copy of the config."""
    cfg = settle_config(cfg)
    check_test_augmentation(cfg)
    device = torch.device(choose_device(cfg.MODEL.DEVICE))
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # pinned memory and streams go to the current one
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    if precision := cfg.get("FLOAT32_PRECISION"):
        torch.set_float32_matmul_precision(precision)
    register_datasets([*cfg.DATASETS.TRAIN, *cfg.DATASETS.VAL, *cfg.DATASETS.TEST])
    return cfg


def launch(
    command: Sequence[str], processes: int, machines: int, machine_rank: int, dist_url: str
) -> int:
    """Run a `connnet` command once in each of this machine's processes. Returns the exit status."""
    if machines == 1:
        meeting = ["--standalone", "--local-addr=127.0.0.1"]
    else:
        address = urlsplit(dist_url)
        if not (address.hostname and address.port):
            raise UserError("several machines need --dist-url tcp://HOST:PORT, of machine 0")
        meeting = [f"--master-addr={address.hostname}", f"--master-port={address.port}"]
        meeting += [f"--nnodes={machines}", f"--node-rank={machine_rank}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    return subprocess.call([*torchrun, *meeting, "-m", "conn_mask_rcnn", *command])


@contextmanager
def process_group(device: str) -> Iterator[None]:
    """Join the other processes, if torchrun started this one: NCCL on GPUs, and gloo on CPUs."""
    if not is_launched():
        yield
        return
    if device.startswith("cuda"):
        if local_rank() >= torch.cuda.device_count():
            raise UserError(f"there are more processes than the {torch.cuda.device_count()} GPUs")
        torch.cuda.set_device(local_rank())
    with joined("nccl" if device.startswith("cuda") else "gloo"):
        yield
