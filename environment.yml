# Serves both `make env` and `conda env create`. conda-forge supplies Detectron2 and the
# compiled libraries that must match it; pip adds the project and the rest of pyproject.toml.
name: conn_mask_rcnn
channels:
  - conda-forge
dependencies:
  - python 3.13.*
  - detectron2 ==0.6
  - pip
  - pip:
      - -e .[dev]
