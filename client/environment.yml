# All that it takes to build the C++ or Python client from source.
channels: [conda-forge]
dependencies:
  - gxx=16
  - cmake=4.4
  - ninja
  - libgrpc=1.83
  - zlib
  - python>=3.11
  - pip
