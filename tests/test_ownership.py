import json
import shutil
import subprocess
import sys

import pytest

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.ownership import WrittenFiles, digest_of

KILLED_WHILE_WRITING = """
import os, sys
from pathlib import Path
from conn_mask_rcnn.ownership import WrittenFiles
with WrittenFiles().replacing(Path(sys.argv[1])) as scratch:
    scratch.write_text("half")
    os._exit(9)
"""


@pytest.fixture
def scores(tmp_path):
    WrittenFiles().write({tmp_path / "scores.json": '{\n  "max_f": 0.5\n}\n'})
    return tmp_path / "scores.json"


def test_an_edited_file_stays_and_nothing_else_is_written(scores):
    scores.write_text(edited := scores.read_text().replace("0.5", "0.6"))
    with pytest.raises(UserError, match=r"scores\.json.*changed.*--json"):
        WrittenFiles(option="--json").write({scores.with_name("other.json"): "1", scores: "2"})
    assert scores.read_text() == edited and list(scores.parent.iterdir()) == [scores]


def test_a_copy_other_line_endings_and_an_empty_file_may_be_replaced(scores):
    copy, crlf, empty = (scores.with_name(f"{name}.json") for name in "abc")
    shutil.copyfile(scores, copy)
    crlf.write_bytes(scores.read_bytes().replace(b"\n", b"\r\n"))
    empty.touch()
    WrittenFiles().write(dict.fromkeys([copy, crlf, empty], "new"))
    assert {path.read_text() for path in (copy, crlf, empty)} == {"new"}


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    with pytest.raises(UserError), WrittenFiles().replacing(tmp_path / "a.png") as scratch:
        scratch.write_text("ours")
        (tmp_path / "a.png").write_text("theirs")
    assert (tmp_path / "a.png").read_text() == "theirs"


def test_what_a_kill_left_goes_at_the_next_write_but_a_live_writers_file_stays(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "a.txt"])
    assert any(tmp_path.iterdir())
    with WrittenFiles().replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("whole")
        WrittenFiles().write({tmp_path / "b.txt": "meanwhile"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.txt"]


def test_a_cache_that_cannot_be_written_stops_nothing(scores, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scores))
    WrittenFiles().write({scores.with_name("new.json"): "1"})
    assert scores.with_name("new.json").read_text() == "1"


def test_a_refusal_leaves_no_record_in_the_users_folder(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match=r"index\.html"):
        WrittenFiles(tmp_path).write({tmp_path / "index.html": "ours"})
    assert list(tmp_path.iterdir()) == [tmp_path / "index.html"]


def test_a_folders_record_moves_with_it(tmp_path):
    WrittenFiles(tmp_path / "a").write({tmp_path / "a/table.md": "of this folder"})
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert WrittenFiles(moved).owns(moved / "table.md")


def test_the_record_of_release_0_3_still_counts(tmp_path):
    for name in ("table.csv", "log.txt", "mine.txt"):
        (tmp_path / name).write_bytes(f"{name}\r\n".encode())
    record = {"table.csv": digest_of(tmp_path / "table.csv"), "log.txt": ""}
    (tmp_path / ".connnet-files.json").write_text(json.dumps(record))
    owned = filter(WrittenFiles(tmp_path).owns, list(tmp_path.glob("[!.]*")))
    assert {path.name for path in owned} == set(record)
