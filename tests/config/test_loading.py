import pytest

from conn_mask_rcnn.config import get_config, get_config_file, list_configs
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin import load_config

TEXT = """\
# Größe
_BASE_: base.yaml
SOLVER:
  BASE_LR: 1e-4
  STEPS: (10, 20)
DATASETS:
  TRAIN: [föhn_train]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_and_its_base_read_alike_however_they_were_saved(tmp_path, encoding, newline):
    (tmp_path / "base.yaml").write_text("SOLVER:\n  MAX_ITER: 7\n", encoding, newline=newline)
    (tmp_path / "my run.yaml").write_text(TEXT, encoding, newline=newline)
    cfg = load_config(tmp_path / "my run.yaml")
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.STEPS, cfg.SOLVER.MAX_ITER) == (1e-4, (10, 20), 7)
    assert cfg.DATASETS.TRAIN == ("föhn_train",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no KEY: VALUE"),
        (b"SOLVER:\n\tMAX_ITER: 7", "line 2"),
        (b"SOLVER:\n  MAX_ITERS: 7", "SOLVER.MAX_ITERS"),
        (b"SOLVER:\nMAX_ITER: 7", "SOLVER has no value on line 1"),
        (b"SOLVER:\n  BASE_LR:\n", "BASE_LR.*value.*line 2"),
        (b"SOLVER:\n  BASE_LR: 0,001", "SOLVER.BASE_LR"),
        (b"SOLVER: {MAX_ITER: 7}\nSOLVER: {BASE_LR: 0.1}", "SOLVER.*second.*line 2"),
        (b'DATASETS: {TRAIN: ("a_train")}', "DATASETS.TRAIN"),
        ("OUTPUT_DIR: größe".encode("cp1252"), "invalid"),
        (b"SEED: !!python/object/apply:eval ['1 + 1']", "line 1.*eval"),
        (b"_BASE_: absent.yaml", "absent.yaml"),
        (b"_BASE_: bad.yaml", "_BASE_.*inherit"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(UserError, match=rf"(?s)bad\.yaml: .*{cause}"):
        load_config(tmp_path / "bad.yaml")


def test_a_mistake_in_a_base_file_is_blamed_on_that_file(tmp_path):
    (tmp_path / "base.yaml").write_text("SEED: 1\nSEED: 2")
    (tmp_path / "top.yaml").write_text("_BASE_: base.yaml")
    with pytest.raises(UserError, match=r"base\.yaml: .*SEED.*line 2"):
        load_config(tmp_path / "top.yaml")


@pytest.mark.parametrize("load", [get_config, load_config])
def test_no_code_runs_from_a_config_or_its_base(tmp_path, load):
    (tmp_path / "base.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    (tmp_path / "top.yaml").write_text("_BASE_: base.yaml")
    for name in ("base.yaml", "top.yaml"):
        with pytest.raises(UserError, match="python/object"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "overrides", [["SOLVER.MAX_ITER"], ["SOLVER.MAXITER", "7"], ["SOLVER.MAX_ITER", "many"]]
)
def test_wrong_overrides_are_named(overrides):
    with pytest.raises(UserError, match=r"KEY VALUE options: .*SOLVER\.MAX"):
        load_config("connnet_fpn", overrides)


def test_shipped_configs_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert get_config_file("configs/zoo/objects.yaml") == get_config_file("zoo/objects")
    assert {"conn_mask_rcnn", "mask_rcnn", "connnet_fpn"} < set(list_configs())
    assert get_config("connnet/fpn_seg").MODEL.CONNECTIVITY.NEIGHBORHOOD == "SEG"
    with pytest.raises(UserError, match=r"no such config.*connnet_fpn"):
        get_config("connet_fpn")
