# On Linux and Intel Macs, `python run.py` builds .venv from this list, then installs the project
# into it with pip. `conda env create --prefix .venv --file environment.yml` does the first half too.
name: collatelab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.6
  - torchvision>=0.21
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - pycocotools>=2.0.8
  - pip
