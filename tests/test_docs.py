"""The manual's commands and snippets, in the order of each page, on tiny data."""

import pickle
import re
import shlex
import shutil
from pathlib import Path

import detectron2
import numpy as np
import pytest

from conn_mask_rcnn import plugin
from conn_mask_rcnn.checkpoints import zoo
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.inference import detr, sam
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.plugin.initialization import initialize_model
from tests.datasets.test_boxes import fill_boxes
from tests.samples import save, save_clip
from tests.tiny import shrinking_overrides, tiny_config

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "datasets/README.md",
    *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md")),
]
# These install software, need hardware or published files, or have tests of their own.
CANNOT_RUN = re.compile(
    r"^(pip|make|export|git|for|curl|torchrun|python3\.\d+|source|sed) |^connnet (benchmark|serve)"
    r"|/models/|zoo/shipped|output/shipped|install_beside|train_matte"
    r"|conn-mask-rcnn.yaml --eval-only"
)


def blocks(page):
    return re.findall(r"```(sh|python|yaml)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def copy_pairs(scenes, images, masks, count=12):
    for index, photo in enumerate(sorted((scenes / "images").iterdir())[:count]):
        save(Path(images, f"{index}.jpg"), read_image(photo))
        Path(masks).mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes / "masks" / photo.name, Path(masks, f"{index}.png"))


@pytest.fixture
def workspace(scenes, trained, tmp_path, monkeypatch):
    """The files that the pages take for granted. The zoo's models are tiny ones."""
    tiny_zoo = tmp_path / "zoo"
    tiny_zoo.mkdir()
    for name in zoo.ZOO_NAMES:
        shutil.copy(trained("instances"), tiny_zoo / f"{name}.safetensors")
    for run in ("connnet_fpn", "seg", "conn"):
        shutil.copytree(trained("connnet").parent, tmp_path / "trained" / run)
    monkeypatch.setattr(zoo, "ZOO_FOLDER", tiny_zoo)
    monkeypatch.setattr(sam, "Sam", lambda *unused: fill_boxes)
    monkeypatch.setattr(detr, "Detr", lambda *unused: lambda photo: [])
    monkeypatch.setenv("DETECTRON2_DATASETS", "datasets")
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("upstream").symlink_to(Path(detectron2.__file__).parent / "model_zoo")  # it has configs/
    for images, masks, count in (
        ("photos", "masks", 4),
        ("my/images", "my/masks", 10),
        ("ECSSD/images", "ECSSD/ground_truth_mask", 10),
        ("ILSO/imgs", "ILSO/gt", 3),
        ("DUTS/DUTS-TR-Image", "DUTS/DUTS-TR-Mask", 20),
        ("DUTS/DUTS-TE-Image/more", "DUTS/DUTS-TE-Mask/more", 2),
        ("DUTS-TE/DUTS-TE-Image", "DUTS-TE/DUTS-TE-Mask", 2),
    ):
        copy_pairs(scenes, images, masks, count)
    for name in ("photo.jpg", "a.jpg", "b.jpg", "new/c.jpg", "shots/d.png"):
        save(Path(name), read_image("photos/0.jpg"))
    for mask in Path("ECSSD/ground_truth_mask").iterdir():
        for method in ("dss", "ours"):
            for dataset in ("ECSSD", "SOD"):
                save(Path("maps", method, dataset, mask.name), read_binary_mask(mask))
                save(Path("GT", dataset, mask.name), read_binary_mask(mask))
    shutil.copytree("maps/dss/ECSSD", "dss_maps")
    save_clip(Path("clip.mp4"), [read_image("photo.jpg")[:64, :64]] * 3)
    for index in range(4):
        for folder in ("Annotations", "VOC2007/Annotations"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            box = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"
            names = "chair", "sofa", "diningtable", "dog"
            objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in names[::-1])
            Path(folder, f"{index}.xml").write_text(f"<annotation>{objects}</annotation>")
    shutil.copytree("photos", "VOC2007/JPEGImages")
    for name, text in {"train.txt": "0\n1", "val.txt": "2", "usable.txt": "0\n1"}.items():
        Path(name).write_text(text)
    Path("my_mask_rcnn.yaml").write_text("MODEL: {MASK_ON: True}")
    state = initialize_model(tiny_config("mask_rcnn"), strict=False).state_dict()
    coco_model = {
        "model": {name: t.numpy() for name, t in state.items()},
        "__author__": "Detectron2",
    }
    Path("model_final_f10217.pkl").write_bytes(pickle.dumps(coco_model))

    def convert(images, masks, *options):
        assert main(["convert", "instances", images, masks, *options]) == 0

    convert("my/images", "my/masks", "--name", "mine", "--split", "0.8", "0.1", "0.1")
    convert("photos", "masks", "--name", "own")
    shutil.copy("datasets/own/all.json", "train.json")
    for name in ("ecssd", "pascal_s"):
        convert("ECSSD/images", "ECSSD/ground_truth_mask", "--name", name)
    convert("ILSO/imgs", "ILSO/gt", "--name", "ilso", "--into", "test")
    for name in ("ilso", "duts"):
        convert("my/images", "my/masks", "--name", name, "--into", "train")
    for run in Path("trained").iterdir():
        shutil.copytree(run, Path("output", run.name))

    real = plugin.configuration.load_config

    def load_tiny(name, overrides=()):
        return real(name, [*shrinking_overrides(real(name, overrides), overrides)])

    for module in (plugin, plugin.configuration, plugin.model_zoo):
        monkeypatch.setattr(module, "load_config", load_tiny)


def run_command(line):
    words = shlex.split(line.replace("~/downloads/", ""), comments=True)
    if words[:2] == ["python", "tools/train_net.py"]:
        words[:2] = ["connnet", "train"]
    assert words[0] == "connnet", line
    if words[1] == "study":
        words += ["--folds", "2", "--repeats", "1"]
    if "output/connnet_fpn" not in line and "connnet_fpn.yaml" in line:
        shutil.rmtree("output/connnet_fpn")
    assert main(words[1:]) == 0, line


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_every_command_and_snippet_runs(page, workspace, capsys):
    mask = np.eye(4, dtype=bool)
    for language, text in blocks(page):
        if language == "python":
            exec(text, {"pairs": [(255 * mask.view(np.uint8), mask)], "__name__": "__main__"})
        elif language == "yaml":
            Path("snippet.yaml").write_text(text)
            assert get_config("snippet.yaml").MODEL.ENCODER.NAME in text
        else:
            for line in text.replace("\\\n", " ").splitlines():
                if line and not line.startswith("#") and not CANNOT_RUN.search(line):
                    run_command(line)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
