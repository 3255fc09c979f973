"""A photo of three squares, and a predictor whose network knows them."""

import io
import threading
from functools import partial

import numpy as np
from PIL import Image

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.inference.maps import Maps

# Larger than a preview, so that the page must scale its points.
SIZE = 1200, 720
# Red and blue are salient. Yellow is not.
RED, BLUE, YELLOW, GROUND = (300, 360), (660, 360), (1020, 180), (60, 660)
_COLOURS = np.uint8([[40, 200, 60], [220, 30, 30], [30, 30, 220], [250, 250, 0]])


def _labels():
    labels = np.zeros((120, 200), np.uint8)
    labels[40:80, 30:70], labels[40:80, 90:130], labels[10:50, 150:190] = 1, 2, 3
    return labels


def photo(kind="PNG", size=SIZE, **options):
    file = io.BytesIO()
    image = Image.fromarray(_COLOURS[_labels()]).resize(size, Image.Resampling.NEAREST)
    image.save(file, kind, **options)
    return file.getvalue()


def opaque_at(picture):
    """Which of the four places a cut-out of the photo keeps, whatever its size."""
    alpha = Image.open(io.BytesIO(picture)).getchannel("A").resize(SIZE)
    return {place for place in (RED, BLUE, YELLOW, GROUND) if alpha.getpixel(place) > 127}


class PaintedPredictor(Predictor):
    """It counts the passes of its network, which waits while `may_run` is not set."""

    def _start_runtime(self, thread_limit):
        self.passes, self.may_run = 0, threading.Event()
        self.may_run.set()
        labels = _labels()
        cells = labels[5::10, 5::10]
        owners = np.where(labels < 3, labels, 0)
        self.maps = Maps(
            np.float32(owners > 0),
            owners,
            np.float32([0.9, 0.8]),
            rows=np.where(cells.reshape(-1, 1, 1) == cells, 8, -8).astype(np.float16),
            kernels=np.zeros((cells.size, 2), np.float16),
            pixels=np.zeros((2, 30, 50), np.float16),
        )
        return self._run

    def _run(self, photos, *thresholds):
        self.passes += len(photos)
        assert self.may_run.wait(30)
        return [partial(Maps, *self.maps) for _ in photos]
