import json

import pytest

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.reporting.folds import read_folds
from conn_mask_rcnn.reporting.runs import read_curves, read_scores


def write_fold(run, scores):
    run.mkdir()
    entries = [{"iteration": done - 1, "val/score": score} for done, score in scores.items()]
    (run / "metrics.json").write_text("\n".join(map(json.dumps, entries)))
    return run


def test_a_log_survives_a_kill_a_resume_and_a_nan(tmp_path):
    (tmp_path / "metrics.json").write_text(
        '{"iteration": 9, "total_loss": 3}\n'
        '{"iteration": 19, "total_loss": 9, "val/score": NaN}\n'
        '{"iteration": 29, "tot\n'
        '{"iteration": 19, "total_loss": 2}\n'
    )
    assert read_curves(tmp_path) == {"total_loss": {10: 3, 20: 2}}


@pytest.mark.parametrize(
    ("name", "read"), [("results.json", read_scores), ("metrics.json", read_curves)]
)
def test_another_programs_file_is_refused_by_name(tmp_path, name, read):
    (tmp_path / name).write_text('{"max_f": 0.9}')
    with pytest.raises(UserError, match=name):
        read(tmp_path)


def test_the_best_iteration_is_the_earliest_peak_of_the_mean_and_not_of_one_fold(tmp_path):
    first = write_fold(tmp_path / "1", {10: 90, 20: 70, 30: 60, 40: 99})
    second = write_fold(tmp_path / "2", {10: 10, 20: 60, 30: 70})
    curves = read_folds([first, second])
    assert curves.mean == {10: 50, 20: 65, 30: 65}
    assert curves.best_iteration == 20


def test_folds_without_validation_are_refused(tmp_path):
    with pytest.raises(UserError, match="val/score"):
        read_folds([write_fold(tmp_path / "1", {10: 1}), write_fold(tmp_path / "2", {})])
