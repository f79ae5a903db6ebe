# Builds and tests Callsign with no root, from conda-forge alone:
#
#   conda env create --file environment.yml && conda activate callsign
#   scripts/test --preset conda
name: callsign
channels:
  - conda-forge
  - nodefaults
dependencies:
  # To build. A worker also needs the compiler, for source modules.
  - gxx
  - ccache
  - cmake
  - ninja
  - pkg-config
  - capnproto
  - cli11
  - cppzmq
  - eigen
  - fmt
  - libboost-devel
  - libsodium
  - openssl
  - libsqlite
  - libzip
  - nlohmann_json
  - tbb-devel
  - utfcpp
  - xxhash
  - yaml-cpp
  - zeromq
  - zlib
  # For the Python package.
  - python
  - nanobind <3
  - numpy
  - scikit-build-core >=1
  # To test.
  - clangxx
  - doctest
  - rapidcheck
  - libopenblas
  - psutil
  - pytest
  - flax
  - hydra-core
  - ipython
  - jax
  - joblib
  - ml_dtypes
  - numba
  - optax
  - optuna
  - pandas
  - pexpect
  - safetensors
  - scipy
  - threadpoolctl
  - wandb
