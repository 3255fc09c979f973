"""Ships the top-level configs/ inside the package. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["conn_mask_rcnn*"]), "conn_mask_rcnn.configs"],
    package_dir={"conn_mask_rcnn.configs": "configs"},
)
