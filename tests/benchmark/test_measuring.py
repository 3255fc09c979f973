import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

from conn_mask_rcnn.benchmark import timing
from conn_mask_rcnn.benchmark.backgrounds import object_free_crops
from conn_mask_rcnn.benchmark.stock import size_like
from conn_mask_rcnn.benchmark.training import steady_step_seconds
from conn_mask_rcnn.benchmark.workload import Labelled


def test_a_race_takes_turns_and_gives_medians_without_the_warm_up(monkeypatch):
    durations = {"a": [90, 90, 1, 50, 2], "b": [90, 90, 8, 6, 7]}
    order, elapsed = [], []

    def spend(label):
        order.append(label)
        elapsed.append(durations[label].pop(0))

    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(elapsed))
    calls = {label: partial(spend, label) for label in durations}
    readings = timing.race(calls, "cpu", rounds=3, images=4)
    assert "".join(order) == "aabb" + "ababab"
    assert [(r.label, r.value) for r in readings] == [("a", 500), ("b", 1750)]


def test_peak_memory_is_the_commands_own():
    holding = "import time; block = b'x' * {}; time.sleep(0.3)"
    idle, busy = (timing.time_python("", "-c", holding.format(n)) for n in (0, 100_000_000))
    assert idle.peak_bytes < 50e6
    assert busy.peak_bytes - idle.peak_bytes == pytest.approx(100e6, rel=0.1)


def test_a_failing_command_gives_its_message_and_no_time():
    with pytest.raises(RuntimeError, match="exit status 1: no photos"):
        timing.time_python("", "-c", "raise SystemExit('no photos')")


def test_training_speed_leaves_out_the_warm_up(tmp_path):
    reports = [{"time": 9.0}, {"time": 0.25}, {"val/score": 80}, {"time": 0.75}]
    (tmp_path / "metrics.json").write_text("\n".join(map(json.dumps, reports)))
    assert steady_step_seconds(tmp_path / "metrics.json") == 0.5


@pytest.mark.parametrize("canvas", [224, 322, 448])
def test_the_peer_gets_no_more_pixels_than_we_do(canvas):
    size = size_like(canvas)
    assert 0.8 < size["INPUT.MIN_SIZE_TEST"] * size["INPUT.MAX_SIZE_TEST"] / canvas**2 <= 1


def test_object_free_crops_hold_no_object(tmp_path):
    for name, object_width in (("roomy", 150), ("filled", 380)):
        mask = np.zeros((300, 400), np.uint8)
        mask[20:280, :object_width] = 255
        Image.fromarray(mask).save(tmp_path / f"{name}.png")
    [crop] = object_free_crops(Labelled(tmp_path, tmp_path, "binary", ""))
    assert min(crop.shape[:2]) > 200
    assert not crop.any()
