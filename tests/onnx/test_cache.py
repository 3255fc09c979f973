import os

import pytest

from conn_mask_rcnn.onnx.cache import KEPT_EXPORTS, cached_export


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_an_export_is_made_once_for_each_recipe():
    first = cached_export("a", "1", lambda: b"first")
    assert cached_export("a", "1", lambda: b"again") == first and first.read_bytes() == b"first"
    assert cached_export("a", "2", lambda: b"second").read_bytes() == b"second"


@pytest.mark.parametrize("damage", [b"", b"grap", b"grapH"])
def test_a_damaged_entry_is_made_anew(damage):
    cached_export("a", "1", lambda: b"graph").write_bytes(damage)
    assert cached_export("a", "1", lambda: b"graph").read_bytes() == b"graph"


def test_without_a_place_to_keep_it_the_export_is_still_used(tmp_path, capsys):
    (tmp_path / "conn_mask_rcnn").touch()
    assert cached_export("a", "1", lambda: b"graph") == b"graph"
    assert "XDG_CACHE_HOME" in capsys.readouterr().err


def test_the_least_used_entries_go():
    paths = [cached_export("a", str(number), bytes) for number in range(KEPT_EXPORTS)]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    cached_export("a", "0", bytes)
    cached_export("a", "new", bytes)
    assert [path for path in paths if not path.exists()] == [paths[1]]
