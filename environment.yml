# The toolchain and libraries that ./dev installs into .toolchain/.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-static
  - cccl=3.2
  - gxx_linux-64=14
  - cmake
  - ninja
  - ccache
  - libgrpc=1.83
  - libhwy>=1.3
  - tbb-devel
  - cli11
  - fast_float
  - indicators
  - gtest
  - gmock
  - benchmark
  - rapidcheck
  - clang-tools=22
  - clang-22  # For the compiler's own headers, which clang-tidy needs.
  - nginx

  - grpcurl
  - zlib
  - python=3.12
  - numpy>=2.5
  - ml_dtypes
  - nanobind
  - scikit-build-core
  - pip
  - pytest
  - ruff
  - mypy
