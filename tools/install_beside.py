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
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
# Packages that come in several builds, such as opencv-contrib-python and onnxruntime-gpu.
_BUILDS = (r"opencv(-.*)?", r"onnxruntime(-(?!extensions|genai).*)?")
_KEPT = ("torch", "torchvision", "numpy")


def requirements_of(extras: Iterable[str]) -> Iterator[str]:
    """What these extras need, with the extras that they include spelled out."""
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            if included := re.fullmatch(rf"{PROJECT['name']}\[(.*)\]", requirement):
                yield from requirements_of(included[1].split(","))
            else:
                yield requirement


def requirements_for(needed: Iterable[str], installed: dict[str, str]) -> list[str]:
    """`needed` in terms of the builds that are `installed`, which has versions by name."""
    kept = [f"{name}=={installed[name]}" for name in _KEPT if name in installed]
    return kept + [_with_installed_build(requirement, installed) for requirement in needed]


def _with_installed_build(requirement: str, installed: Iterable[str]) -> str:
    name, _, floor = requirement.partition(">=")
    for pattern in _BUILDS:
        builds = [each for each in installed if re.fullmatch(pattern, each)]
        if builds and re.fullmatch(pattern, name):
            return f"{builds[0]}>={floor}"
    return requirement


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", choices=PROJECT["optional-dependencies"])
    needed = [*PROJECT["dependencies"], *requirements_of(parser.parse_args().extras)]
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    pip_install = [sys.executable, "-m", "pip", "install"]
    sys.exit(
        subprocess.call([*pip_install, *requirements_for(needed, installed)])
        or subprocess.call([*pip_install, "--no-deps", ROOT])
    )
