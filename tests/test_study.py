import csv
import shutil
import statistics

import pytest
import yaml

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.reporting.runs import read_curves, read_scores
from conn_mask_rcnn.study import run_study
from tests.tiny import tiny_config, tiny_overrides

CONFIG = "connnet_fpn"
SETTINGS = ["SOLVER.MAX_ITER", "4", "SOLVER.CHECKPOINT_PERIOD", "2", "TEST.EVAL_PERIOD", "2"]
SETTINGS += ["DATASETS.TEST", "('scenes_test',)", "SEED", "7"]


def study(output, *options, configs=(CONFIG,)):
    opts = ["--opts", *tiny_overrides(CONFIG), *SETTINGS]
    return main(["study", *configs, "--output", str(output), *opts, *map(str, options)])


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def write_times(output):
    return {path.parent.name: path.stat().st_mtime_ns for path in output.rglob("results.json")}


def table(output):
    return list(csv.DictReader((output / "table.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def first_study(scene_folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETECTRON2_DATASETS", str(scene_folder / "datasets"))
        assert study(output, "--folds", 2, "--repeats", 2) == 0
    return output


@pytest.fixture
def finished(first_study, scenes, tmp_path):
    """A copy of a study of two folds and two repeats, in a new place."""
    return shutil.copytree(first_study, tmp_path / "moved")


def test_each_fold_is_validated_on_what_it_holds_out_and_never_tested(finished):
    for fold in ("1of2", "2of2"):
        datasets = config_of(finished / CONFIG / f"fold_{fold}")["DATASETS"]
        assert datasets["TRAIN"] == [f"scenes_train@not{fold}"]
        assert (datasets["VAL"], datasets["TEST"]) == ([f"scenes_train@{fold}"], [])
    assert (finished / "fold_curves.svg").is_file()


def test_the_table_has_the_mean_and_spread_of_differently_seeded_repeats(finished):
    runs = [finished / CONFIG / f"repeat_{number}" for number in (1, 2)]
    assert [config_of(run)["SEED"] for run in runs] == [7, 8]
    errors = [read_scores(run)["scenes_test"]["mae"] for run in runs]
    (row,) = table(finished)
    assert float(row["mae"]) == pytest.approx(statistics.mean(errors))
    assert 0 < float(row["mae_std"]) == pytest.approx(statistics.stdev(errors))


def test_repeats_alone_follow_the_folds_schedule_and_stop_at_their_peak(finished):
    folder = finished / CONFIG
    fold_rate = read_curves(folder / "fold_1of2")["lr"][2]
    for number in (1, 2):
        shutil.rmtree(folder / f"repeat_{number}")
        log = '{"iteration": 1, "val/score": 80}\n{"iteration": 3, "val/score": 70}\n'
        (folder / f"fold_{number}of2" / "metrics.json").write_text(log)
    assert study(finished, "--folds", 0, "--repeats", 1) == 0
    assert read_curves(folder / "repeat_1")["lr"] == {2: fold_rate}


def test_a_second_start_skips_finished_runs_and_resumes_a_broken_one(finished):
    broken = finished / CONFIG / "fold_2of2"
    before, scores = write_times(finished), read_curves(broken)["val/score"]
    for name in ("results.json", "model_final.safetensors", "model_0000003.safetensors"):
        (broken / name).unlink()
    (broken / "last_checkpoint").write_text("model_0000001.safetensors")
    assert study(finished, "--folds", 2, "--repeats", 2) == 0
    after = write_times(finished)
    assert [run for run in before if after[run] != before[run]] == [broken.name]
    assert "Resuming" in (broken / "log.txt").read_text()
    assert read_curves(broken)["val/score"] == scores


def test_other_settings_are_refused_and_nothing_is_lost(finished, capsys):
    before = write_times(finished)
    assert study(finished, "--folds", 2, "--opts", "SOLVER.MAX_ITER", 6) == 1
    assert "SOLVER.MAX_ITER was 4 and is now 6" in capsys.readouterr().err
    assert write_times(finished) == before


def test_repeats_alone_do_not_pass_over_unfinished_folds(finished, capsys):
    (finished / CONFIG / "fold_2of2" / "results.json").unlink()
    assert study(finished, "--folds", 0) == 1
    assert "unfinished" in capsys.readouterr().err


def test_folds_alone_are_validated_even_without_an_eval_period(scenes, tmp_path):
    run_study({"a": tiny_config(CONFIG, "", "TEST.EVAL_PERIOD", 0)}, tmp_path, folds=2, repeats=0)
    assert write_times(tmp_path).keys() == {"fold_1of2", "fold_2of2"}
    assert list(read_curves(tmp_path / "a" / "fold_1of2")["val/score"]) == [1, 2]


def test_repeats_alone_over_two_configs_train_the_whole_schedule(scenes, tmp_path):
    other = tmp_path / "other.yaml"
    other.write_text(tiny_config(CONFIG).dump())
    assert study(tmp_path, "--folds", 0, "--repeats", 1, configs=(CONFIG, str(other))) == 0
    assert [row["method"] for row in table(tmp_path)] == [CONFIG, "other"]
    assert max(read_curves(tmp_path / "other" / "repeat_1")["total_loss"]) == 4


def test_connnet_report_reads_a_real_run_and_rescores_it_alike(finished, tmp_path):
    run = finished / CONFIG / "repeat_1"
    folders = [str(run), str(run / "inference" / "scenes_test")]
    assert main(["report", *folders, "--dataset", "scenes_test", "--output", str(tmp_path)]) == 0
    stored, rescored = table(tmp_path)
    for key in read_scores(run)["scenes_test"]:
        assert float(stored[key]) == pytest.approx(float(rescored[key]))
    assert (tmp_path / "learning_curves.svg").is_file()


@pytest.mark.parametrize(
    ("overrides", "folds", "cause"),
    [
        (["DATASETS.TEST", "('absent_all',)"], 2, "absent_all"),
        (["DATASETS.TEST", "()"], 2, "DATASETS.TEST is empty"),
        (["DATASETS.TRAIN", "('scenes_train@1of2',)"], 2, "folded again"),
        ([], 1, "at least 2 folds"),
        ([], 99, "12 images"),
    ],
)
def test_a_mistake_stops_the_study_before_any_training(scenes, tmp_path, overrides, folds, cause):
    good, bad = (tiny_config(CONFIG, "", *SETTINGS, *extra) for extra in ([], overrides))
    with pytest.raises(UserError, match=cause):
        run_study({"good": good, "bad": bad}, tmp_path, folds=folds)
    assert not any(tmp_path.iterdir())
