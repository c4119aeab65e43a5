# The CUDA toolkit of `./dev package --cuda 12`. All else comes from the usual toolchain.
channels: [conda-forge]
dependencies:
  - cuda-version=12.9
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-nvrtc-dev
  - gxx_impl_linux-64=14  # For .cu files only: the last GCC that this nvcc takes.
  - sysroot_linux-64=2.34
