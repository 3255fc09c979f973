import json

from conn_mask_rcnn.benchmark.report import Report
from conn_mask_rcnn.benchmark.rows import Reading, Row, difference, fastest, ratio, speedup

OURS, PEER = Reading("ours", 4, "ms", 120_000_000), Reading("stock", 26, "ms", 2_400_000_000)
HARDWARE = {"cpu": "Xeon 8480+ @ 2.0GHz", "cores": "2 cores", "gpu": "NVIDIA H100"}


def test_figures_compare_ours_with_the_peer():
    assert speedup("", OURS, PEER).figure == 6.5
    assert ratio("", OURS, PEER).figure == 4 / 26
    assert difference("", OURS, PEER).figure == -22
    assert fastest(PEER, OURS) == OURS


def test_a_row_shows_its_ratio_and_memory(tmp_path):
    report = Report(tmp_path, HARDWARE)
    row = speedup("batch 1", OURS, PEER, "a | b\nc")
    table = report.add("speed", [row], "connnet benchmark")
    assert [cell.strip() for cell in table.splitlines()[-1].split("|")[1:-1]] == [
        "batch 1",
        "ours: 4 ms",
        "stock: 26 ms",
        "6.5x faster",
        "120 MB / 2,400 MB",
        "a / b c",
    ]
    assert report.markdown.name == "xeon-8480-2-0ghz-2-cores-nvidia-h100.md"
    assert table in report.markdown.read_text()


def test_a_later_run_replaces_only_its_own_groups(tmp_path):
    first = Report(tmp_path, HARDWARE)
    first.add("kept", [Row("a", 1)], "first command")
    first.add("repeated", [Row("b", 2)], "first command")
    Report(tmp_path, HARDWARE).add("repeated", [Row("b", 3)], "second command")
    groups = json.loads(first.json.read_text())["groups"]
    assert {name: g["rows"][0]["figure"] for name, g in groups.items()} == {
        "kept": 1,
        "repeated": 3,
    }
    assert "first command\nsecond command" in first.markdown.read_text()
