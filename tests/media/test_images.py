import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import open_image, turn_upright
from conn_mask_rcnn.media.images import inspect_photo, read_image, read_photo
from conn_mask_rcnn.media.listing import list_images
from tests.samples import HEIGHT, STORED, WIDTH, grey_cyan_profile, photo, save

PHOTO = photo()
GREY = PHOTO[..., 0]
GREY_AS_RGB = np.stack([GREY] * 3, axis=2)


def mean_difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(
    ("name", "stored", "expected", "tolerance"),
    [
        ("plain.png", PHOTO, PHOTO, 0),
        ("plain.tiff", PHOTO, PHOTO, 0),
        ("lossy.webp", PHOTO, PHOTO, 3),
        ("cmyk.jpg", Image.fromarray(PHOTO).convert("CMYK"), PHOTO, 3),
        ("palette.png", Image.fromarray(PHOTO).quantize(), PHOTO, 4),
        ("rgba.png", np.dstack([PHOTO, GREY | 255]), PHOTO, 0),
        ("grey.png", GREY, GREY_AS_RGB, 0),
        ("grey_alpha.png", np.dstack([GREY, GREY | 255]), GREY_AS_RGB, 0),
        ("16_bit.png", GREY.astype(np.uint16) * 257, GREY_AS_RGB, 0),
        ("big_endian.tif", (GREY.astype(np.uint16) * 256).astype(">u2"), GREY_AS_RGB, 0),
        ("10_in_16_bits.png", GREY.astype(np.uint16) * 4, GREY_AS_RGB, 0),
        ("12_in_16_bits.png", GREY.astype(np.uint16) * 16, GREY_AS_RGB, 0),
        ("phone.heic", PHOTO, PHOTO, 3),
        ("site.avif", PHOTO, PHOTO, 3),
        ("plain.ppm", PHOTO, PHOTO, 0),
        ("float.tif", GREY.astype(np.float32) / 255, GREY_AS_RGB, 0),
    ],
)
def test_every_form_of_a_photo_reads_as_rgb(tmp_path, name, stored, expected, tolerance):
    image = read_image(save(tmp_path / name, stored))
    assert mean_difference(image, expected) <= tolerance
    assert image.dtype == np.uint8 and image.flags.writeable and image.flags.c_contiguous


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientations_read_upright(tmp_path, orientation, suffix):
    path = save(tmp_path / f"a.{suffix}", STORED[orientation](PHOTO), orientation)
    assert mean_difference(read_image(path), PHOTO) < 3
    with Image.open(path) as image:
        assert mean_difference(read_image(image), PHOTO) < 3
    assert inspect_photo(path) == ((HEIGHT, WIDTH), orientation, False)
    assert np.array_equal(turn_upright(STORED[orientation](GREY), orientation), GREY)


def test_real_exif_photos_read_upright(real_data):
    upright, *others = map(read_image, list_images(real_data / "exif"))
    assert len(others) == 7
    assert max(mean_difference(image, upright) for image in others) < 5


@pytest.mark.parametrize("shape", [(1, 1, 3), (50, 10_000, 3), (1500, 1001, 3)])
def test_extreme_sizes_are_exact(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.array_equal(read_image(save(tmp_path / "a.bmp", pixels)), pixels)


def test_a_view_of_an_array_becomes_contiguous_and_writable():
    view = PHOTO[:, ::-1]
    view.flags.writeable = False
    image = read_image(view)
    assert np.array_equal(image, view) and image.flags.writeable and image.flags.c_contiguous


@pytest.mark.parametrize("array", [PHOTO / 255, GREY, PHOTO.transpose(2, 0, 1), PHOTO[:0]])
def test_other_arrays_are_refused(array):
    with pytest.raises(UserError, match="image array"):
        read_image(array)


@pytest.mark.parametrize("read", [read_image, inspect_photo])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_bad_files_are_named_with_their_cause(tmp_path, read, suffix):
    path = tmp_path / f"bad.{suffix}"
    with pytest.raises(UserError, match=r"bad\..*No such file"):
        read(path)
    content = save(path, PHOTO).read_bytes()
    path.write_bytes(content[:-60])
    with pytest.raises(UserError, match=r"bad\..*truncated"):
        read(path)
    path.write_text("<html>")
    with pytest.raises(UserError, match=r"bad\..*not an image"):
        read(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path = save(tmp_path / "huge.png", GREY)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UserError, match=r"huge\.png.*limit of 210,000,000"):
        read_image(path)


def test_listing_skips_junk_and_link_loops(tmp_path):
    names = ["b.JPG", "a é.jpeg", "._b.JPG", ".DS_Store", "Thumbs.db", "in/c.PNG", "__MACOSX/d.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in" / "loop").symlink_to(tmp_path)
    top = [tmp_path / "a é.jpeg", tmp_path / "b.JPG"]
    assert list_images(tmp_path) == top
    assert list_images(tmp_path, recursive=True) == [*top, tmp_path / "in" / "c.PNG"]


def test_data_and_metrics_load_without_pytorch():
    modules = ["datasets.convert.sources", "datasets.loading", "metrics.folders", "metrics.results"]
    imports = ", ".join(f"conn_mask_rcnn.{module}" for module in modules)
    subprocess.run(
        [sys.executable, "-c", f"import sys, {imports}; sys.exit('torch' in sys.modules)"],
        check=True,
    )


@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_of_several_bands_is_turned_too(tmp_path, orientation):
    pixels = np.random.default_rng(0).integers(1, 256, (1100, 1000, 4), np.uint8)
    found = read_photo(
        save(tmp_path / "a.png", STORED[orientation](pixels), orientation, compress_level=0)
    )
    assert np.array_equal(np.dstack([found.pixels, found.alpha]), pixels)


def test_a_turned_heic_is_turned_once(tmp_path):
    image = Image.fromarray(STORED[6](PHOTO))
    image.getexif()[ExifTags.Base.Orientation] = 6
    path = save(tmp_path / "a.heic", image, exif=image.getexif().tobytes())
    assert mean_difference(read_image(path), PHOTO) < 3
    assert inspect_photo(path).shape == (HEIGHT, WIDTH)


def test_a_tag_of_the_wrong_type_does_not_hide_the_orientation(tmp_path):
    orientation = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    path = save(tmp_path / "a.jpg", STORED[6](PHOTO), exif=exif)
    assert mean_difference(read_image(path), PHOTO) < 3


def test_bad_or_large_metadata_leaves_the_pixels_readable(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    for options in ({"exif": b"not really"}, {"pnginfo": text}, {"icc_profile": bytes(3_000_000)}):
        path = save(tmp_path / "a.png", PHOTO, **options)
        assert np.array_equal(read_image(path), PHOTO) and inspect_photo(path).orientation == 1


def test_what_alpha_hides_has_no_effect(tmp_path):
    alpha = np.where(GREY > 100, 255, 0).astype(np.uint8)
    other = np.where(alpha[..., None], PHOTO, 77).astype(np.uint8)
    first, second = (read_image(Image.fromarray(np.dstack([p, alpha]))) for p in (PHOTO, other))
    assert np.array_equal(first, second) and np.array_equal(first[alpha > 0], PHOTO[alpha > 0])


@pytest.mark.parametrize("ink", [0, 255])
def test_a_logo_stands_out_from_its_transparent_ground(ink):
    shape = GREY > 100
    logo = np.dstack([np.full_like(PHOTO, ink), 255 * shape.view(np.uint8)])
    assert np.array_equal(
        read_image(Image.fromarray(logo))[..., 0], np.where(shape, ink, 255 - ink)
    )


def test_cmyk_is_read_through_its_profile(tmp_path):
    path = save(
        tmp_path / "a.tif",
        Image.new("CMYK", (4, 4), (255, 0, 0, 0)),
        icc_profile=grey_cyan_profile(),
    )
    found = read_photo(path)
    assert np.abs(found.pixels.astype(int) - 119).max() <= 2 and found.profile is None


def test_a_raw_file_is_not_taken_for_its_preview(tmp_path):
    with pytest.raises(UserError, match=r"a\.dng.*not read"):
        read_image(save(tmp_path / "a.dng", PHOTO, format="TIFF"))


def test_only_the_given_formats_are_tried(tmp_path):
    path = save(tmp_path / "a.bmp", PHOTO)
    with pytest.raises(UserError, match=r"a\.bmp.*format"), open_image(path, ("PNG", "JPEG")):
        pass
