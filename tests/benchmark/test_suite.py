import json
import os
from importlib import import_module

import pytest

from conn_mask_rcnn.benchmark.groups import GROUPS
from conn_mask_rcnn.benchmark.report import Report
from conn_mask_rcnn.benchmark.suite import run_groups
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.cli import main


def first_rows(folder):
    [path] = folder.glob("*.json")
    return {name: g["rows"][0] for name, g in json.loads(path.read_text())["groups"].items()}


def test_every_group_names_a_function():
    for group in GROUPS.values():
        module, function = group.function.split(".")
        assert callable(getattr(import_module(f"conn_mask_rcnn.benchmark.{module}"), function))


def test_a_quick_group_runs_and_leaves_the_users_datasets_alone(tmp_path, monkeypatch, capsys):
    root = tmp_path / "datasets"
    monkeypatch.setenv("DETECTRON2_DATASETS", str(root))
    assert main(["benchmark", "--quick", "--only", "conv*", "--output", str(tmp_path)]) == 0
    row = first_rows(tmp_path)["convert"]
    assert row["note"] == "211 generated photos"
    assert row["ours"]["peak_bytes"] > 0
    assert "| connnet convert" in capsys.readouterr().out
    assert os.environ["DETECTRON2_DATASETS"] == str(root)
    assert not root.exists()


def test_large_jpegs_are_timed_for_each_fast_model_and_size(tmp_path):
    assert main(["benchmark", "--quick", "--only", "cpu-large-*", "--output", str(tmp_path)]) == 0
    [path] = tmp_path.glob("*.json")
    rows = json.loads(path.read_text())["groups"]["cpu-large-jpegs"]["rows"]
    assert len({row["name"] for row in rows}) == 4
    for row in rows:
        assert row["figure"] == pytest.approx(row["ours"]["value"] / row["peer"]["value"], rel=0.01)


def test_a_failing_group_is_reported_and_loses_no_other(tmp_path, capsys):
    options = ["--duts", str(tmp_path), "--output", str(tmp_path)]
    assert main(["benchmark", "--quick", "--only", "convert", "help", *options]) == 1
    rows = first_rows(tmp_path)
    assert "no DUTS-TR-Image" in rows["convert"]["note"]
    assert rows["help"]["figure"] is not None
    assert "error: convert failed" in capsys.readouterr().err


def test_without_a_gpu_its_rows_are_not_measured(tmp_path):
    work, report = Workload(tmp_path, "cpu", {}), Report(tmp_path, {"cpu": "any"})
    assert run_groups(["gpu-instances"], work, report, "connnet benchmark") == []
    assert first_rows(tmp_path)["gpu-instances"]["figure"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--only", "gpu"], "no such group"), (["--rcnn-weights", "absent"], "no such weights file")],
)
def test_wrong_options_stop_it_before_it_measures(tmp_path, capsys, options, message):
    assert main(["benchmark", "--output", str(tmp_path), *options]) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
