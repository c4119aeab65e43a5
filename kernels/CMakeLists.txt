add_library(gpuprim_types STATIC core/types.cc)
target_include_directories(gpuprim_types PUBLIC core/include ${PROJECT_SOURCE_DIR})

add_library(gpuprim_base STATIC base/block_pool.cc base/bytes.cc base/packet_socket.cc base/pages.cc base/threads.cc)
target_link_libraries(gpuprim_base PUBLIC gpuprim_types Threads::Threads absl::check absl::cord
  absl::status_macros absl::statusor absl::str_format absl::synchronization absl::time)

if(NOT GPUPRIM_SERVER)
  return()
endif()

add_library(gpuprim_core STATIC core/fold.cc core/partial.cc)
target_link_libraries(gpuprim_core PUBLIC gpuprim_types absl::status_macros absl::statusor absl::strings)

find_package(hwy 1.3 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
add_library(gpuprim_cpu_kernels STATIC cpu/cpu_kernels.cc cpu/serial_fold.cc cpu/sort.cc)
target_link_libraries(gpuprim_cpu_kernels PUBLIC gpuprim_core
  PRIVATE hwy::hwy hwy::hwy_contrib TBB::tbb absl::random_random)

if(GPUPRIM_CUDA)
  find_package(CCCL CONFIG REQUIRED HINTS ${CUDAToolkit_LIBRARY_DIR}/cmake)
  add_library(gpuprim_cuda_kernels STATIC cuda/sort.cu cuda/fold.cu cuda/launch.cc)
  target_compile_options(gpuprim_cuda_kernels PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
  target_link_libraries(gpuprim_cuda_kernels PUBLIC gpuprim_core CUDA::cudart_static PRIVATE CCCL::CCCL)
endif()
