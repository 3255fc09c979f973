import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.video import read_frames
from tests.cli.files import add_photos, files_in
from tests.samples import save_clip


@pytest.fixture
def frames(scenes):
    photo = read_image(load_dataset("scenes_train").records[0]["file_name"])[:64, :62]
    return [np.roll(photo, step // 4, axis=1) for step in range(20)]


def decoded(path):
    return np.array([frame.pixels for frame in read_frames(Path(path))], int)


def seconds_of_sound(path):
    with av.open(path) as clip:
        return sum(frame.samples / frame.sample_rate for frame in clip.decode(audio=0))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "webm", "mkv"])
def test_a_clip_keeps_its_rate_rotation_colours_and_sound(predict, frames, suffix):
    rate = Fraction(30_000, 1001)
    save_clip(Path("clip.mp4"), [np.rot90(f) for f in frames], rate, rotation=-90, sound=True)
    assert np.abs(decoded("clip.mp4") - frames).mean() < 5
    assert predict("clip.mp4", "--background", "blur", output=f"cut.{suffix}") == 0
    found = decoded(f"cut.{suffix}")
    assert (
        found.shape == np.shape(frames)
        and np.abs(found.mean((0, 1, 2)) - np.mean(frames, (0, 1, 2))).max() < 4
    )
    times = [float(frame.time) for frame in read_frames(Path(f"cut.{suffix}"))]
    assert np.diff(times) == pytest.approx(float(1 / rate), abs=0.001)
    assert seconds_of_sound(f"cut.{suffix}") == pytest.approx(
        seconds_of_sound("clip.mp4"), abs=0.06
    )


@pytest.mark.parametrize("suffix", ["mov", "webm", "mkv"])
def test_a_cutout_is_transparent_where_the_format_can_be(predict, frames, trained, suffix):
    save_clip(Path("clip.mp4"), frames)
    assert predict("clip.mp4", output=f"cut.{suffix}") == 0
    with av.open(f"cut.{suffix}") as clip:
        # FFmpeg's own VP9 decoder drops the alpha.
        own = clip.streams.video[0].codec_context
        decoder = av.CodecContext.create("libvpx-vp9", "r") if suffix == "webm" else own
        first = next(frame for packet in clip.demux() for frame in decoder.decode(packet))
        alpha = first.to_ndarray(format="rgba")[..., 3] / 255
    expected = next(Predictor(trained("connnet"), eager=True).video("clip.mp4")).alpha
    assert 0.05 < expected.mean() < 0.9 and np.abs(alpha - expected).mean() < 0.02


def test_uneven_timing_and_odd_sides_survive(predict, frames):
    ticks = [0, 1, 2, 7, 8, 20]
    save_clip(Path("clip.mkv"), [f[:63, :61] for f in frames[:6]], ticks=ticks)
    assert predict("clip.mkv", "--save", "mask", "overlay", "cutout", kind="instances") == 0
    assert files_in("out") == ["cutout/clip.webm", "mask/clip.mp4", "overlay/clip.mp4"]
    for name in files_in("out"):
        assert [25 * frame.time for frame in read_frames(Path("out", name))] == ticks
        assert decoded(f"out/{name}").shape == (
            (6, 63, 61, 4) if name.endswith(".webm") else (6, 64, 62, 3)
        )


def test_instances_keep_their_ids(frames, trained):
    found = list(Predictor(trained("instances"), eager=True).video(frames))
    assert len(found) == 20 and all(found[0].ids[0] in each.ids for each in found)


def test_a_rerun_skips_it_and_nothing_of_another_video_or_the_users_is_replaced(
    predict, frames, capsys
):
    for day, count in (("day1", 3), ("day2", 4)):
        save_clip(Path(day, "a.mp4"), frames[:count])
    assert predict("day1/a.mp4") == predict("day1/*.mp4") == 0
    assert "1 already done" in capsys.readouterr().out
    assert predict("day2/a.mp4") == 1 and "a.mp4 before it changed" in capsys.readouterr().err
    assert len(decoded("out/mask/a.mp4")) == 3
    shutil.copy("day1/a.mp4", "out/mask/a.mp4")
    assert predict("day1/a.mp4", "--mask-threshold", 0.6) == 1
    assert predict("day2/a.mp4", "--overwrite", output="day2/a.mp4") == 1
    assert Path("out/mask/a.mp4").read_bytes() == Path("day1/a.mp4").read_bytes()


def test_a_photo_and_a_video_of_one_stem_keep_it_and_a_users_video_stays(predict, frames):
    add_photos("a.jpg")
    save_clip(Path("a.mov"), frames[:2])
    save_clip(Path("out/map/a.mp4"), frames[:3])
    assert predict("a.jpg", "a.mov", "--save", "mask") == 0
    assert files_in("out/mask") == ["a.mp4", "a.png"]
    assert predict("a.mov", "--overwrite") == 1 and len(decoded("out/map/a.mp4")) == 3


def test_a_damaged_clip_is_named_and_leaves_no_file_and_the_rest_are_finished(
    predict, frames, capsys
):
    save_clip(Path("good.mp4"), frames[:2])
    Path("bad.mp4").write_text("no video")
    assert predict("bad.mp4", "good.mp4", "--save", "mask") == 1
    assert "bad.mp4: Invalid data" in capsys.readouterr().err
    assert [path.name for path in Path("out/mask").iterdir()] == ["good.mp4"]


def test_a_folders_videos_are_named_as_left_out(predict, frames, capsys):
    add_photos("in/a.png")
    save_clip(Path("in/b.mov"), frames[:2])
    assert predict("in") == 0 and "videos left out" in capsys.readouterr().err


def test_a_matroska_file_that_breaks_off_is_refused(predict, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8)
    save_clip(clip := Path("clip.mkv"), noise, rate=10, sound=True)
    assert len(decoded(clip)) == 30
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 3])
    assert predict(clip, output="cut.mp4") == 1 and not Path("cut.mp4").exists()
    assert "clip.mkv: it is cut short" in capsys.readouterr().err


def test_a_result_that_was_edited_with_its_metadata_kept_is_the_users(predict, frames):
    save_clip(Path("clip.mp4"), frames[:2])
    for colour in ("red", "blue"):
        assert predict("clip.mp4", "--background", colour, output="cut.mp4") == 0
    with Path("cut.mp4").open("ab") as file:
        file.write(b"\0\0\0\x08free")
    assert predict("clip.mp4", output="cut.mp4") == 1
    assert Path("cut.mp4").read_bytes().endswith(b"free")
    assert predict("clip.mp4", "--overwrite", output="cut.mp4") == 0
