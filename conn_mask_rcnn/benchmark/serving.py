"""`connnet serve` under load, against the loop that a user would write in its place."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from conn_mask_rcnn.benchmark.rows import NotMeasured, Reading, Row, ratio, speedup
from conn_mask_rcnn.benchmark.timing import race
from conn_mask_rcnn.benchmark.workload import LARGE, SMALL, Workload
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.encoding import encode_picture
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.serve.previews import MEDIA_TYPE

_CLIENTS = 8
_TIMEOUT_SECONDS = 120
_WITHOUT_PROXY = build_opener(ProxyHandler({}))


def throughput(work: Workload) -> Iterator[Row]:
    """Both sides go from a JPEG's bytes to those of its cut-out as a PNG, with the same encoder."""
    for name, height, count in (("instances", SMALL, 16), ("objects-fast", LARGE, 16)):
        files = list_images(work.scene_files(work.count(count), height, exact=True).images)
        photos = [file.read_bytes() for file in files]
        predictor = Predictor(work.models[name], device="cpu")
        case = f"{name}, {height * 4 // 3} x {height}"
        with _serving(work.models[name]) as (url, process):
            sizes: list[int] = []
            calls = {
                f"{_CLIENTS} clients": partial(_load, f"{url}/cutout", photos, process, sizes),
                "a loop over Predictor": partial(_loop, predictor, photos),
            }
            served, looped = race(calls, "cpu", work.rounds, len(photos), warmups=1)
            yield speedup(f"connnet serve, {case}", served, looped)
            # Memory rises at first, until each worker has met the largest photo.
            halfway, last = (
                Reading(f"after {turns * len(photos)} photos", sizes[turns - 1] / 1e6, "MB")
                for turns in (len(sizes) // 2, len(sizes))
            )
            yield ratio(f"connnet serve, {case}, resident memory", last, halfway)
            if predictor.model.kind.finds_instances:
                yield _click(url, work)


def _loop(predictor: Predictor, photos: list[bytes]) -> None:
    for photo in photos:
        encode_picture(io.BytesIO(), predictor(photo).subject.cut_out())


def _load(url: str, photos: list[bytes], server: psutil.Process, sizes: list[int]) -> None:
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(partial(_post, url), photos))
    sizes.append(server.memory_info().rss)


def _click(url: str, work: Workload) -> Row:
    [file] = list_images(work.scene_files(1, LARGE, exact=True).images)
    photo = file.read_bytes()
    preview = json.loads(_post(f"{url}/preview", photo))
    if not preview["points"]:
        raise NotMeasured("The model finds nothing to click on.")
    cutout = f"{url}/cutout?instance=1"
    calls = {
        "a click": partial(_post, cutout, preview["sealed"].encode(), MEDIA_TYPE),
        "sending the photo again": partial(_post, cutout, photo),
    }
    click, again = race(calls, "cpu", work.rounds, warmups=1)
    return speedup(f"connnet serve, a click in {LARGE * 4 // 3} x {LARGE}", click, again)


def _post(url: str, body: bytes, media_type: str = "image/jpeg") -> bytes:
    request = Request(url, body, {"Content-Type": media_type})
    with _WITHOUT_PROXY.open(request, timeout=_TIMEOUT_SECONDS) as response:
        return response.read()


@contextmanager
def _serving(model: str) -> Iterator[tuple[str, psutil.Process]]:
    """The URL of a server on loopback, and its process."""
    options = ["--port", "0", "--device", "cpu", "--model", model]
    command = [sys.executable, "-m", "conn_mask_rcnn", "serve", *options]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (greeting := process.stdout.readline()):
                raise RuntimeError("connnet serve did not start")
            yield greeting.split()[-1], process
        finally:
            process.terminate()
