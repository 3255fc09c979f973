# Serves both `make env` and `conda env create`. conda-forge supplies Detectron2 and the
# compiled libraries that must match it; pip adds the project and the rest of pyproject.toml.
name: conn_mask_rcnn
channels:
  - conda-forge
dependencies:
  - python 3.13.* # the newest that has a build of Detectron2
  - detectron2 ==0.6
  # The floors of pyproject.toml. Below them, pip would replace what Detectron2 is compiled against.
  - numpy >=2.3.5
  - pytorch >=2.9.1
  # conda-forge's Pillow reads no AVIF. An old one makes pip put the official wheel in its place.
  - pillow <13
  - pip >=25.1
  - pip:
      - -e .[dev]
