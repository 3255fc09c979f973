from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.datasets.convert.box_masks import BoxMasker, Filters
from conn_mask_rcnn.datasets.convert.sources import Options, convert_boxes
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import decode_mask
from tests.samples import STORED, box, coco_file, photo, save, save_json

DOG, CAT = (10, 20, 50, 60), (0, 0, 30, 30)  # top, left, bottom, right
VOC = """<annotation><size><width>80</width><height>60</height></size>
<object><name>dog</name><bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>50</ymax></bndbox>
<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
</object><object><name>cat</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>30</xmax><ymax>30.0</ymax></bndbox></object></annotation>"""
YOLO = "1 0.5 0.5 0.5 0.666667\r\n\r\n0 0.1875 0.25 0.375 0.5 0.87"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("photos/a.jpg"), photo())


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def fill_boxes(image, boxes):
    """A segmenter that is the less sure, the further left a box begins."""
    for x0, y0, x1, y1 in boxes.astype(int):
        yield box(y0, x0, y1, x1, image.shape[:2]), 0.6 + x0 / 100


def convert(labels="labels", segment=fill_boxes, options=Options(), **filters):  # noqa: B008
    masker = BoxMasker(segment, "a filler", Path("store.sqlite"), Filters(**filters))
    return convert_boxes(Path(labels), Path("photos"), options, masker).splits["all"]


def objects(split):
    names = list(split.categories.values())
    return {names[a["category_id"]]: a for a in split.records[0]["annotations"]}


@pytest.mark.parametrize("form", ["voc", "voc without a size", "yolo", "ultralytics", "coco"])
def test_each_format_gives_the_same_classes_and_masks(form):
    labels = "labels"
    if form.startswith("voc"):
        write("labels/a.xml", VOC if form == "voc" else VOC.replace(">80<", ">0<"))
    elif form == "yolo":
        write("labels/a.txt", YOLO)
        write("labels/classes.txt", "cat\ndog\n")
    elif form == "ultralytics":
        write(f"{(labels := 'labels/train')}/a.txt", YOLO)
        write("data.yaml", "names: {0: cat, 1: dog}")
    else:
        content = coco_file()
        del content["images"][1]
        content["annotations"] = [
            {"image_id": 11, "category_id": 90, "bbox": [20, 10, 40, 40], "segmentation": []},
            {"image_id": 11, "category_id": 7, "bbox": [0, 0, 30, 30]},
        ]
        labels = save_json(Path("labels.json"), content)
    split = convert(labels)
    found = {name: decode_mask(label["segmentation"]) for name, label in objects(split).items()}
    assert np.array_equal(found["cat"], box(*CAT))  # the smaller takes what both claim
    assert np.array_equal(found["dog"], box(*DOG) & ~box(*CAT))
    assert split.labelled_by == "a filler"


def test_polygons_are_kept_and_need_no_model():
    write("labels/a.txt", "0 0 0 0.5 0 0.5 0.25 0.25 0.25 0.25 0.5 0 0.5")
    split = convert(segment=None)
    corner = box(0, 0, 30, 40) & ~box(15, 20, 30, 40)
    assert np.array_equal(decode_mask(objects(split)["0"]["segmentation"]), corner)
    assert not split.labelled_by


@pytest.mark.parametrize(
    "filters", [{"min_area": 0.2}, {"min_relative_area": 0.7}, {"skipped_classes": ["cat"]}]
)
def test_filters_leave_objects_out(filters):
    write("labels/a.xml", VOC)
    assert list(objects(convert(**filters))) == ["dog"]


def test_a_doubted_mask_becomes_a_crowd_and_yields_to_a_sure_one():
    write("labels/a.xml", VOC)
    found = objects(convert(min_confidence=0.7))
    assert (found["cat"]["iscrowd"], found["dog"]["iscrowd"]) == (1, 0)
    assert np.array_equal(decode_mask(found["dog"]["segmentation"]), box(*DOG))


def test_after_an_interruption_only_the_rest_is_segmented():
    asked = []

    def twice_at_most(image, boxes):
        asked.append(image)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return fill_boxes(image, boxes)

    save(Path("photos/b.jpg"), photo()[::-1])
    for stem in "ab":
        write(f"labels/{stem}.xml", VOC)
    with pytest.raises(KeyboardInterrupt):
        convert(segment=twice_at_most)
    assert len(convert(segment=twice_at_most).records) == 2 and len(asked) == 3


def test_boxes_drawn_on_the_stored_pixels_turn_with_their_photo():
    save(Path("photos/a.jpg"), STORED[6](photo()), 6)
    write("labels/a.txt", "0 0.25 0.125 0.5 0.25")
    mask = decode_mask(
        objects(convert(options=Options(labels_as_stored=True)))["0"]["segmentation"]
    )
    assert np.array_equal(STORED[6](mask), box(0, 0, 20, 30, (80, 60)))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0 40 30 20 20", "line 1: its coordinates are not shares"),
        ("a.txt", "\ndog 0.5 0.5 0.1 0.1", "line 2"),
        ("a.txt", "0 0.5 0.5 0.1 0.1 -0.7", "angle"),
        ("b.txt", "0 0.5 0.5 0.1 0.1", "b is not under photos"),
        ("a.xml", VOC[:-9], "not valid XML"),
        ("a.xml", VOC.replace("<xmax>60</xmax>", ""), "object 1 has no 'bndbox/xmax'"),
        (
            "a.xml",
            VOC.replace(">21<", ">99<").replace(">60</xmax", ">120</xmax"),
            "object 1: its box does not lie",
        ),
    ],
)
def test_a_bad_label_is_named(name, text, cause):
    write(f"labels/{name}", text)
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        convert()


@pytest.mark.parametrize(
    ("rest", "description"),
    [(".45 .35 1 .6 .55 2", ""), (".45 .35 .6 .55 .4 .6", "{names: [dog], kpt_shape: [3, 2]}")],
)
def test_of_a_pose_label_the_box_is_taken(rest, description):
    write("labels/a.txt", f"0 .5 .5 .5 .5 {rest}")
    write("pets.yaml", description)
    assert [label["bbox"] for label in objects(convert()).values()] == [[20, 15, 40, 30]]


def test_a_polygon_that_covers_no_pixel_counts_as_its_box():
    write("labels/a.txt", "0 .5 .5 .25 .25 .25 .25")
    assert objects(convert())["0"]["bbox"] == [20, 15, 20, 15]
