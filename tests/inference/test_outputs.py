import json
import ntpath
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conn_mask_rcnn.inference import outputs
from conn_mask_rcnn.inference.outputs import png_names, relative_names, write_instances

endings = st.lists(st.sampled_from([".jpg", ".JPG", ".png", ".2"]), min_size=1, max_size=3)
names = st.builds(lambda stem, ends: Path(stem + "".join(ends)), st.sampled_from("aAb"), endings)


@given(st.lists(names, unique=True, max_size=30))
def test_no_two_photos_share_a_result_even_where_case_is_ignored(photos):
    assert len({str(name).lower() for name in png_names(photos)}) == len(photos)


def test_a_numbered_name_does_not_take_another_photos():
    photos = [Path(name) for name in ("a.jpg", "a.JPG", "a.JPG.2.png")]
    assert len({str(name).lower() for name in png_names(photos)}) == 3


def test_names_start_at_the_deepest_common_folder():
    assert relative_names(["/x/ab/1.jpg", "/x/ac/1.jpg"]) == [Path("ab/1.jpg"), Path("ac/1.jpg")]


def test_a_failure_leaves_the_earlier_lists_whole(tmp_path):
    def entries():
        yield {"id": 2, "file_name": "b.jpg"}, []
        raise OSError

    write_instances(tmp_path, [({"id": 1, "file_name": "a.jpg"}, [{"score": 0.5}])])
    with pytest.raises(OSError):
        write_instances(tmp_path, entries())
    assert {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()} == {
        "images.json": [{"id": 1, "file_name": "a.jpg"}],
        "instances.json": [{"image_id": 1, "file_name": "a.jpg", "score": 0.5}],
    }


def test_photos_on_two_windows_drives_are_told_apart_by_them(monkeypatch):
    monkeypatch.setattr(outputs, "os", SimpleNamespace(path=ntpath, sep="\\"))
    names = relative_names(["C:\\in\\a.jpg", "D:\\in\\a.jpg"])
    assert list(map(str, names)) == ["C\\in\\a.jpg", "D\\in\\a.jpg"]
