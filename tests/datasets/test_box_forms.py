"""Boxes as labelling tools and detectors write them. None becomes its own mask."""

from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.datasets.convert.boxes import read_boxes
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import decode_mask, encode_mask
from tests.datasets.test_boxes import convert, objects, write
from tests.samples import box, save, save_json

SQUARE, UPRIGHT_BAR = [80, 30, 40, 40], [95, 10, 10, 80]
BOX = "0 0.5 0.5 0.2 0.4"
DIAMOND = "0 .5 .3 .6 .5 .5 .7 .4 .5"
KITE = "0 .5 .3 .6 .4 .5 .7 .4 .4"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("photos/a.jpg"), np.zeros((100, 200, 3), np.uint8))


def read(labels="labels", **options):
    """Each object's class, whether it goes to SAM, and its box."""
    coco = read_boxes(Path(labels), Path("photos"), **options)
    names = list(coco.categories.values())
    labelled = coco.records[0]["annotations"]
    return [(names[a["category_id"]], "is_box" in a, a["bbox"]) for a in labelled]


def near(bbox):
    return pytest.approx(bbox, abs=2)


def coco_with(**annotation):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 1, "name": "pen"}],
        "annotations": [{"image_id": 1, "category_id": 1} | annotation],
    }
    return save_json(Path("a.json"), content)


def tags(**content):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in content.items())


def write_voc(**shapes):
    write("labels/a.xml", tags(annotation=tags(object=tags(name="pen", **shapes))))


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ({"segmentation": [[80, 30, 120, 30, 120, 70, 80, 70]]}, SQUARE),
        ({"segmentation": [[80, 30, 100, 30, 120, 30, 120, 70, 80, 70, 80, 30]]}, SQUARE),
        ({"segmentation": encode_mask(box(30, 80, 70, 120, (100, 200)))}, SQUARE),
        ({"segmentation": [[100, 30, 120, 50, 100, 70, 80, 50, 100, 30]]}, near(SQUARE)),
        ({"bbox": [120, 70, -40, -40]}, SQUARE),
        ({"bbox": [60, 45, 80, 10], "attributes": {"rotation": 90.0}}, UPRIGHT_BAR),
    ],
)
def test_coco_boxes(annotation, expected):
    assert read(coco_with(**annotation)) == [("pen", True, expected)]


@pytest.mark.parametrize("annotation", [{"bbox": [*SQUARE, 30]}, {"bbox": SQUARE, "bbox_mode": 0}])
def test_a_coco_box_of_another_form_is_refused(annotation):
    with pytest.raises(UserError, match=r"a\.json.*bbox.*pixels"):
        read(coco_with(**annotation))


def test_a_box_turns_clockwise_and_its_mask_stays_inside_it():
    split = convert(coco_with(bbox=[60, 45, 80, 10], attributes={"rotation": 45}))
    mask = decode_mask(objects(split)["pen"]["segmentation"])
    assert mask[70, 120] and not mask[30, 120] and split.labelled_by


@pytest.mark.parametrize(
    ("shapes", "is_box", "expected"),
    [
        ({"bndbox": tags(xmin=120, ymin=70, xmax=81, ymax=31)}, True, SQUARE),
        ({"robndbox": tags(cx=100, cy=50, w=80, h=10, angle=np.pi / 2)}, True, UPRIGHT_BAR),
        (
            {
                "bndbox": tags(xmin=61, ymin=46, xmax=140, ymax=55),
                "attributes": tags(attribute=tags(name="rotation", value=90.0)),
            },
            True,
            UPRIGHT_BAR,
        ),
        (
            {
                "polygon": tags(x1=81, y1=31, x2=120, y2=31, x3=100, y3=70),
                "bndbox": tags(xmin=1, ymin=1, xmax=9, ymax=9),
            },
            False,
            near(SQUARE),
        ),
    ],
)
def test_voc_shapes(shapes, is_box, expected):
    write_voc(**shapes)
    assert read() == [("pen", is_box, expected)]


@pytest.mark.parametrize(
    "text",
    [
        f"{BOX} 0.91",
        f"{BOX} 7",
        f"{BOX} 0.91 1",
        f"{BOX} 0.91 23",
        f"{BOX} .45 .4 2 0 0 0 .55 .6 1",
        "0 0.5 0.5 -0.2 -0.4",
        "0 .4 .3 .6 .3 .6 .7 .4 .7",
        DIAMOND,
        f"{DIAMOND} 0.91",
        f"{DIAMOND} 0.91 1",
    ],
)
def test_yolo_boxes(text):
    write("labels/a.txt", text)
    assert read() == [("0", True, near(SQUARE))]


@pytest.mark.parametrize("text", ["0 .4 .3 .6 .3 .5 .7", KITE, f"{KITE} 0.91", f"{KITE} 0.91 2"])
def test_yolo_polygons(text):
    write("labels/a.txt", text)
    assert read() == [("0", False, near(SQUARE))]


def test_a_triangle_that_ends_on_the_edge_is_a_polygon_among_polygons():
    write("labels/a.txt", f"{BOX} 0.91 1\n{KITE}")
    assert [is_box for _, is_box, _ in read()] == [False, False]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"{BOX} .45 .4 .55 .4 .5 .6", "boxes"),
        (f"{BOX} .45 .4 .9 .55 .4 .8 .5 .6 .7 0.91", "boxes"),
        (f"{KITE} 0.91 1", "tracked-polygons"),
    ],
)
def test_lines_that_can_be_read_in_two_ways_need_the_option(text, kind):
    write("labels/a.txt", text)
    with pytest.raises(UserError, match=rf"a\.txt: line 1.*--yolo-lines {kind}"):
        read()
    assert read(yolo_lines=kind) == [("0", kind == "boxes", near(SQUARE))]


@pytest.mark.parametrize(
    ("labels", "file", "expected"),
    [
        ("set/labels", "set/labels/classes.txt", "pen"),
        ("set/labels", "set/labels/labels.txt", "pen"),
        ("set/labels", "set/classes.txt", "pen"),
        ("set/labels/train", "set/data.yml", "pen"),
        ("set/valid/labels", "set/data.yaml", "pen"),
        ("home/set/labels", "home/classes.txt", "2"),
        ("home/set/labels", "home/data.yaml", "2"),
    ],
)
def test_class_names_come_from_the_sets_own_file_by_line_number(labels, file, expected):
    write(f"{labels}/a.txt", BOX.replace("0", "2", 1))
    write(file, "cup\n\npen\nmug\n" if file.endswith(".txt") else "names: [cup, bag, pen]")
    assert read(labels) == [(expected, True, SQUARE)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", BOX.encode("utf-16")),
        ("a.xml", "<annotation>é</annotation>".encode("cp1252")),
        ("a.xml", '<?xml version="1.0" encoding="GBK"?><annotation>猫</annotation>'.encode("gbk")),
    ],
)
def test_another_encoding_is_named_as_the_cause(name, content):
    Path("labels").mkdir()
    Path("labels", name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}: .*UTF-8"):
        read()


def test_an_oriented_box_that_the_edge_cut_off_is_still_a_box():
    write("labels/a.txt", f"{DIAMOND}\n{DIAMOND}\n0 .1 .1 .2 .3 .1 .5 0 .38")
    assert [is_box for _, is_box, _ in read()] == [True] * 3


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("0 .1 .1 .9 .8 .8 .9 .1 .3", "oriented-boxes"),
        (f"{BOX} .1 .1 .2 .9 .1 .3 .9 .9 .1", "boxes"),  # hidden keypoints lie anywhere
    ],
)
def test_many_lines_of_one_length_are_not_taken_for_outlines(line, kind):
    write("labels/a.txt", "\n".join([line] * 10))
    with pytest.raises(UserError, match=rf"a\.txt: line 1.*--yolo-lines {kind}"):
        read()
    assert [is_box for _, is_box, _ in read(yolo_lines=kind)] == [True] * 10
