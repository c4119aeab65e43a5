cmake_minimum_required(VERSION 4.4)
project(gpuprim VERSION 0.1.0 LANGUAGES C CXX)

option(GPUPRIM_SERVER "Build the daemon" ${PROJECT_IS_TOP_LEVEL})
option(GPUPRIM_CUDA "Build the daemon's CUDA back end" ON)
option(GPUPRIM_CLI "Build the command line" ${PROJECT_IS_TOP_LEVEL})
option(GPUPRIM_PYTHON "Build the Python package" OFF)
option(GPUPRIM_TESTS "Build the tests and benchmarks" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "gpuprim needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A fused multiply-add rounds once where the results contract rounds twice.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-dangling-else;-Wno-missing-field-initializers;-ffp-contract=off>")
# Without this, Abseil's headers call functions that a release build of Abseil lacks.
add_compile_definitions($<$<NOT:$<CONFIG:Release>>:NDEBUG>)

if(GPUPRIM_SERVER AND GPUPRIM_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities}")
    if(failed OR NOT capabilities)
      set(capabilities 9.0)
    endif()
    list(TRANSFORM capabilities REPLACE "\\." "")
    list(REMOVE_DUPLICATES capabilities)
    set(CMAKE_CUDA_ARCHITECTURES ${capabilities} CACHE STRING "GPU architectures to compile for")
  endif()
  # The last standard of CUDA 12, which the V100 needs. Headers that .cu files include keep to it.
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # nvcc's host compiler may be an older GCC, whose libraries must not come before the C++ compiler's.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES ${CUDAToolkit_LIBRARY_DIR})
endif()

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)

add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(client)
if(GPUPRIM_SERVER)
  add_subdirectory(server)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD AND NOT GPUPRIM_SANITIZERS)
  add_subdirectory(deploy/package)
endif()
if(GPUPRIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
