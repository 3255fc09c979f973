"""A photo's colours, brightness and dpi, from the file that states them to the cut-out."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from conn_mask_rcnn.inference.assembly import Maps, Settings, assemble
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.media.images import read_image, read_photo
from conn_mask_rcnn.media.profiles import profile_for_codes
from tests.samples import STORED, box, photo, save

P3 = profile_for_codes(12, 13)
# One colour in Display P3 and in sRGB, by the matrices of CSS Color 4.
IN_P3, IN_SRGB = (200, 100, 50), (215, 93, 31)
FLAT = np.full((60, 80, 3), IN_P3, np.uint8)


def shown(path, x=40, y=30):
    """The sRGB colour that a viewer shows there."""
    with Image.open(path) as image:
        picture, profile = image.convert("RGB"), image.info.get("icc_profile")
    if profile:
        srgb = ImageCms.createProfile("sRGB")
        picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb)
    return picture.getpixel((x, y))


def middle_of(path):
    """A prediction whose subject is the middle of the photo."""
    found = read_photo(path)
    saliency = np.float32(box(15, 20, 45, 60))
    return assemble(Maps(saliency), found, build_pyramid(found), Settings(0.5, 0.5, False, 1))


def with_chunk(name, content):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(name, content)
    return {"pnginfo": chunks}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
def test_a_saved_cutout_has_the_photos_colours_and_dpi_and_the_backgrounds_colour(tmp_path, suffix):
    found = middle_of(save(tmp_path / "a.png", FLAT, icc_profile=P3, dpi=(300, 150)))
    for picture in (found.cutout("#40b140"), found.cutout("#40b140").convert("RGB").copy()):
        picture.save(path := tmp_path / f"cut.{suffix}")
        assert shown(path) == pytest.approx(IN_SRGB, abs=4)
        assert shown(path, 2, 2) == pytest.approx((0x40, 0xB1, 0x40), abs=4)
        assert read_photo(path).dpi == pytest.approx((300, 150), abs=0.02)


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "gif", "tga"])
def test_a_format_without_alpha_or_profile_shows_the_same_colours(tmp_path, suffix):
    cutout = middle_of(save(tmp_path / "a.png", FLAT, icc_profile=P3)).cutout()
    cutout.save(path := tmp_path / f"cut.{suffix}")
    assert shown(path) == pytest.approx(IN_SRGB, abs=4)


def test_a_transparent_cutout_is_on_white_in_a_jpeg(tmp_path):
    cutout = middle_of(save(tmp_path / "a.png", FLAT, dpi=(300, 300))).cutout()
    cutout.save(file := io.BytesIO(), "jpeg")
    assert shown(file, 2, 2) == (255, 255, 255) and read_photo(file).dpi == (300, 300)


def test_the_options_of_save_come_first(tmp_path):
    found = middle_of(save(tmp_path / "a.png", FLAT, icc_profile=P3, dpi=(300, 300)))
    found.cutout("white").save(path := tmp_path / "cut.jpg", dpi=(96, 96), icc_profile=None)
    assert read_photo(path).dpi == (96, 96) and read_photo(path).profile is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_written_picture_has_its_profile_and_dpi(tmp_path, suffix):
    write_picture(path := tmp_path / f"a.{suffix}", FLAT, P3, dpi=(300, 300))
    assert shown(path) == pytest.approx(IN_SRGB, abs=3)
    assert read_photo(path).dpi == pytest.approx((300, 300), abs=0.02)


@pytest.mark.parametrize("profile", [None, P3], ids=["srgb", "p3"])
def test_a_background_picture_keeps_its_look_and_white_stays_white(tmp_path, profile):
    found = middle_of(save(tmp_path / "a.png", photo(), icc_profile=profile))
    found.cutout(save(tmp_path / "wall.png", FLAT, icc_profile=P3)).save(tmp_path / "cut.png")
    assert shown(tmp_path / "cut.png", 2, 2) == pytest.approx(IN_SRGB, abs=2)
    assert found.cutout("white").getpixel((2, 2)) == (255, 255, 255)


@pytest.mark.parametrize("name", ["nclx.heic", "nclx.avif", "cicp.png", "chrm.png"])
def test_colours_that_are_stated_without_a_profile(tmp_path, name):
    points = 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000
    options = {
        "nclx.heic": {"color_primaries": 12, "transfer_characteristics": 13, "quality": 100},
        "nclx.avif": {"quality": 100},
        "cicp.png": with_chunk(b"cICP", bytes([12, 13, 0, 1])),
        "chrm.png": with_chunk(b"cHRM", struct.pack(">8I", *points)),
    }
    path = save(tmp_path / name, FLAT, **options[name])
    if name == "nclx.avif":
        path.write_bytes(path.read_bytes().replace(b"nclx\0\1", b"nclx\0\x0c"))
    middle_of(path).cutout().save(tmp_path / "cut.png")
    assert shown(tmp_path / "cut.png") == pytest.approx(IN_SRGB, abs=3)


@pytest.mark.parametrize(
    ("chunk", "content", "expected"),
    [
        (b"gAMA", struct.pack(">I", 100_000), 188),
        (b"gAMA", struct.pack(">I", 45_455), 128),
        # 94 and 51 cd/m², beside a paper white of 203.
        (b"cICP", bytes([9, 16, 0, 1]), 176),
        (b"cICP", bytes([9, 18, 0, 1]), 137),
    ],
)
def test_a_stated_curve_decides_how_bright_a_grey_is(tmp_path, chunk, content, expected):
    path = save(tmp_path / "a.png", np.full_like(FLAT, 128), **with_chunk(chunk, content))
    middle_of(path).cutout().save(tmp_path / "cut.png")
    assert shown(tmp_path / "cut.png") == pytest.approx([expected] * 3, abs=1)


def test_a_grey_profile_is_followed_and_a_broken_or_unfitting_one_is_not(tmp_path):
    linear = profile_for_codes(1, 8).replace(b"mntrRGB ", b"mntrGRAY").replace(b"rTRC", b"kTRC")
    grey = np.full((4, 4), 128, np.uint8)
    for pixels, profile, level in ((grey, linear, 188), (grey, b"no", 128), (FLAT, linear, 200)):
        found = read_photo(save(tmp_path / "a.jpg", pixels, icc_profile=profile))
        assert found.pixels[0, 0, 0] == pytest.approx(level, abs=1) and found.profile is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_dpi_turns_with_the_photo_and_none_is_made_up(tmp_path, suffix):
    turned = save(tmp_path / f"a.{suffix}", FLAT, orientation=6, dpi=(200, 100))
    assert read_photo(turned).dpi == pytest.approx((100, 200), abs=0.02)
    assert read_photo(save(tmp_path / f"b.{suffix}", FLAT)).dpi is None


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("is_grey", [True, False])
def test_a_dark_deep_photo_stays_dark_and_only_the_model_sees_it_stretched(
    tmp_path, suffix, bits, is_grey
):
    levels = photo()[..., :1].repeat(3, 2) if is_grey else photo()
    deep = levels.astype(np.uint16) << (bits - 8)
    cv2.imwrite(path := tmp_path / f"a.{suffix}", deep[..., 0] if is_grey else deep[..., ::-1])
    assert np.array_equal(read_photo(path).pixels, deep >> 8)
    assert np.array_equal(read_image(path), levels)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_tiff_that_states_12_bits_is_read_at_12_bits(tmp_path, orientation):
    tags = [
        (ExifTags.Base.MaxSampleValue, "H", 3, [4095] * 3),
        (ExifTags.Base.Orientation, "H", 1, orientation),
    ]
    deep = STORED[orientation](photo()).astype(np.uint16) << 4
    tifffile.imwrite(path := tmp_path / "a.tif", deep, photometric="rgb", extratags=tags)
    assert np.array_equal(read_photo(path).pixels, photo())


@pytest.mark.parametrize("is_grey", [True, False])
@pytest.mark.parametrize(("factor", "divisor"), [(1, 1), (16, 1), (16, 20)])
def test_a_png_that_states_12_bits_keeps_its_brightness_scaled_up_or_not(
    tmp_path, is_grey, factor, divisor
):
    levels = (photo()[..., :1].repeat(3, 2) if is_grey else photo()) // divisor
    deep = (levels.astype(np.uint16) * 16 + 9) * factor
    png = cv2.imencode(".png", deep[..., 0] if is_grey else deep[..., ::-1])[1].tobytes()
    with (path := tmp_path / "a.png").open("wb") as file:
        file.write(png[:33])
        PngImagePlugin.putchunk(file, b"sBIT", bytes([12] * (1 if is_grey else 3)))
        file.write(png[33:])
    assert np.array_equal(read_photo(path).pixels, levels)


def test_a_dark_tiff_with_a_plane_for_each_channel_is_not_scrambled(tmp_path):
    planes = photo().transpose(2, 0, 1).astype(np.uint16) << 5
    tifffile.imwrite(path := tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_photo(path).pixels, photo() >> 3)


def test_a_pgm_states_its_own_white(tmp_path):
    (path := tmp_path / "a.pgm").write_bytes(b"P5 2 1 4095 " + struct.pack(">HH", 100, 810))
    assert read_photo(path).pixels[0, :, 0].tolist() == [6, 50]


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_a_lower_quality_gives_a_smaller_file(tmp_path, suffix):
    write_picture(usual := tmp_path / f"usual.{suffix}", photo())
    write_picture(small := tmp_path / f"small.{suffix}", photo(), quality=10)
    assert small.stat().st_size < usual.stat().st_size
