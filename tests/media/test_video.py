"""A clip's result looks and sounds as a player shows the clip."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import read_photo
from conn_mask_rcnn.media.video import read_frames
from conn_mask_rcnn.media.video_clock import in_order
from tests.media.clips import film, heard, numbers, remux, rewrite, steps, times
from tests.samples import photo

AAC = [("aac", "mono", "eng")]
SUFFIXES = ["mp4", "mov", "webm", "mkv"]


def frames_of(path):
    return list(read_frames(path))


def tenths(count):
    return pytest.approx(np.arange(count) / 10, abs=0.002)


def colour_tags(path):
    with av.open(str(path)) as clip:
        context = clip.streams.video[0].cctx
        return context.color_primaries, context.color_trc, context.colorspace


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_whole_display_matrix_counts(tmp_path, quarters, is_mirrored):
    def turn(video):
        video.set_display_rotation(90 * quarters, hflip=is_mirrored)

    [frame] = frames_of(film(tmp_path / "a.mp4", [photo()], prepare=turn))
    turned = np.rot90(photo(), quarters).astype(int)
    assert np.abs(frame.pixels - (np.fliplr(turned) if is_mirrored else turned)).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec", "form"),
    [
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.mkv", "ffv1", "bgra"),
    ],
)
def test_what_a_clips_alpha_hides_stays_hidden(tmp_path, name, codec, form):
    pixels = np.dstack([photo(), np.full((60, 80), 255, np.uint8)])
    pixels[:, :32, 3] = 0
    frames = frames_of(film(tmp_path / name, [pixels] * 2, codec=codec, form=form))
    found = read_photo(frames[1].picture)
    assert not found.alpha[:, :28].any() and not found.pixels[:, :28].any()
    assert found.alpha[:, 36:].min() > 250


@pytest.mark.slow
def test_hdr_is_tone_mapped_and_tagged_as_what_it_has_become(tmp_path):
    def as_hlg(video):
        video.cctx.color_primaries = ColorPrimaries.BT2020
        video.cctx.color_trc = ColorTrc.ARIB_STD_B67

    # HLG's paper white and its peak, and a muted red, which is vivid in BT.709.
    patches = np.uint8([[(191, 191, 191), (255, 255, 255), (150, 100, 100)]])
    pixels = patches.repeat(32, 0).repeat(32, 1)
    source = film(tmp_path / "a.mov", [pixels], form="yuv420p10le", prepare=as_hlg)
    result, _ = rewrite(source, "mp4")
    paper, peak, red = frames_of(result)[0].pixels[16, 16::32].astype(int)
    assert colour_tags(result) == (1, 1, 1)
    assert 165 < paper.min() < paper.max() + 30 < peak.min() and np.ptp(paper) < 5
    assert red[0] - red[1] > 60


def test_a_map_is_plain_grey_whatever_the_clips_colours_are(tmp_path):
    def as_pal(video):
        video.cctx.color_primaries, video.cctx.color_trc = ColorPrimaries.BT470BG, ColorTrc.GAMMA28

    source = film(tmp_path / "a.mp4", steps(2), prepare=as_pal)
    assert colour_tags(rewrite(source, "mp4")[0]) == (5, 5, 1)
    result, _ = rewrite(source, "mp4", lambda pixels: np.full(pixels.shape[:2], 100, np.uint8))
    assert colour_tags(result) == (1, 1, 1)
    assert np.abs(frames_of(result)[0].pixels.astype(int) - 100).max() <= 1


def test_b_frames_in_an_avi_come_in_order(tmp_path):
    result, _ = rewrite(film(tmp_path / "a.avi", steps(12)), "mp4")
    assert numbers(frames_of(result)) == list(range(12)) and times(frames_of(result)) == tenths(12)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [([0, 3, 2, 1], [0, 1, 2, 3]), ([0, 1, 1, 2], [0, 1, 1.5, 2]), ([-1, 1, 9], [0, 1, 9])],
)
def test_times_always_rise(stated, expected):
    timed = list(in_order(enumerate(map(Fraction, stated)), Fraction(1)))
    assert timed == list(enumerate(expected))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_that_share_a_time_are_all_kept(tmp_path, suffix):
    def in_pairs(packet):
        packet.pts = packet.dts = packet.pts // 200 * 200

    plain = film(tmp_path / "plain.mkv", steps(8), codec="ffv1")
    frames = frames_of(rewrite(remux(tmp_path / "a.mkv", plain, retime=in_pairs), suffix)[0])
    assert numbers(frames) == list(range(8)) and times(frames)[::2] == [0, 0.2, 0.4, 0.6]


@pytest.mark.parametrize("name", ["late.mts", "late.mkv", "late.mp4"])
def test_a_late_clock_starts_at_0_with_its_sound_in_step(tmp_path, name):
    plain = film(tmp_path / "plain.mp4", steps(25), sounds=AAC)
    source = remux(tmp_path / name, plain, shift=3600)
    result, _ = rewrite(source, "mp4")
    assert times(frames_of(result)) == tenths(25)
    assert heard(result)[0] == pytest.approx(heard(source)[0], abs=0.003)
    with av.open(str(result)) as clip:
        assert clip.duration / av.time_base == pytest.approx(2.5, abs=0.05)


def test_recordings_that_were_joined_play_one_after_the_other(tmp_path):
    path = film(tmp_path / "a.mts", steps(25), sounds=[("ac3", "stereo", "eng")])
    path.write_bytes(path.read_bytes() * 2)
    result, _ = rewrite(path, "mp4")
    assert numbers(frames_of(result)) == [*range(25), *range(25)]
    assert times(frames_of(result)) == pytest.approx(np.arange(50) / 10, abs=0.06)
    assert heard(result) == pytest.approx((1.5, 5), abs=0.06)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_an_edit_list_cut_off_is_not_in_the_result(tmp_path, suffix):
    plain = film(tmp_path / "plain.mp4", steps(25), sounds=AAC)
    trimmed = remux(tmp_path / "trimmed.mp4", plain, shift=-1)  # the muxer hides what is before 0
    result, _ = rewrite(trimmed, suffix)
    assert numbers(frames_of(result)) == list(range(10, 25))
    assert heard(result)[0] == pytest.approx(0.5, abs=0.01)
    assert heard(result, ignore_editlist="1")[1] == pytest.approx(1.5, abs=0.06)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "+faststart"}),
        ("a.mov", {"movflags": "+faststart"}),
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "+frag_keyframe+empty_moov+skip_trailer"}),
    ],
)
def test_an_mp4_is_refused_wherever_it_breaks_off(tmp_path, name, options):
    content = film(path := tmp_path / name, steps(25), sounds=AAC, **options).read_bytes()
    for share in range(1, 41):
        path.write_bytes(content[: len(content) * share // 41])
        with pytest.raises(UserError, match=rf"{name}.*cut short"):
            frames_of(path)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_file_that_states_its_length_is_refused_if_it_is_shorter(tmp_path, name):
    noise = list(np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8))
    content = film(path := tmp_path / name, noise).read_bytes()
    assert len(frames_of(path)) == 30
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match=rf"{name}.*cut short"):
        frames_of(path)


def test_an_avi_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = film(tmp_path / "a.avi", steps(5), codec="mjpeg", form="yuvj420p", seekable="0")
    with av.open(str(path)) as clip:
        assert clip.streams.video[0].frames != 5
    assert numbers(frames_of(path)) == list(range(5))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_languages_and_surround_stay_and_subtitles_stay_or_are_named(tmp_path, suffix):
    sounds = [("ac3", "5.1(side)", "deu"), ("aac", "mono", "fra")]
    (words := tmp_path / "a.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHallo\n")
    source = remux(tmp_path / "a.mkv", film(tmp_path / "b.mkv", steps(25), sounds=sounds), words)
    result, notes = rewrite(source, suffix)
    assert heard(result)[0] == pytest.approx(1.5, abs=0.01)
    with av.open(str(result)) as clip:
        assert [sound.cctx.channels for sound in clip.streams.audio] == [6, 1]
        # QuickTime has codes of its own, which FFmpeg reads back in the other spelling.
        assert [sound.language for sound in clip.streams.audio] in (["deu", "fra"], ["ger", "fra"])
        said = [bytes(p) for p in clip.demux() if p.stream.type == "subtitle" and p.size]
    if suffix == "mkv":
        assert said == [b"Hallo"] and not notes
    else:
        assert not said and "a.mkv" in notes[0] and "subtitle track 3" in notes[0]


def test_h264_of_odd_sides_is_in_the_form_that_browsers_play(tmp_path):
    source = film(tmp_path / "a.mkv", [photo()[:59, :79].copy()], codec="ffv1", form="bgr0")
    result, _ = rewrite(source, "mp4")
    with av.open(str(result)) as clip:
        assert clip.streams.video[0].cctx.pix_fmt == "yuv420p"
    assert np.abs(frames_of(result)[0].pixels.astype(int) - photo()).mean() < 4
