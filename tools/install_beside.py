#!/usr/bin/env python
"""Install the project into an environment that has an OpenCV, ONNX Runtime or PyTorch of its own.

pip takes opencv-python and opencv-python-headless for two packages, and writes one over the other.
The same goes for the builds of ONNX Runtime. This leaves out what the environment already imports,
and keeps the versions that a compiled Detectron2 depends on.
"""

import argparse
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_FAMILIES = ("opencv", "onnxruntime")
_KEPT = ("torch", "torchvision", "numpy")


def requirements_for(needed: Iterable[str], installed: dict[str, str]) -> list[str]:
    """`needed` in terms of the builds that are `installed`, which has versions by name."""
    chosen = [f"{name}=={installed[name]}" for name in _KEPT if name in installed]
    for requirement in needed:
        name, limits = re.split(r"(?=[<>=;])|$", requirement, maxsplit=1)
        family = name.partition("-")[0]
        builds = [
            each for each in installed if re.fullmatch(rf"{family}(-(?!extensions|genai).*)?", each)
        ]
        chosen.append(builds[0] + limits if family in _FAMILIES and builds else requirement)
    return chosen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", help="torch, video or both")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [
        r for name in parser.parse_args().extras for r in project["optional-dependencies"][name]
    ]
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    pip_install = [sys.executable, "-m", "pip", "install"]
    needed = requirements_for([*project["dependencies"], *extras], installed)
    sys.exit(
        subprocess.call([*pip_install, *needed])
        or subprocess.call([*pip_install, "--no-deps", ROOT])
    )
