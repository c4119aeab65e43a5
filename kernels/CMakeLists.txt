add_library(gpuprim_types STATIC core/types.cc)
target_include_directories(gpuprim_types PUBLIC core/include ${PROJECT_SOURCE_DIR})

add_library(gpuprim_base STATIC base/block_pool.cc base/bytes.cc base/copy.cc
  base/packet_socket.cc base/pages.cc base/threads.cc)
target_link_libraries(gpuprim_base PUBLIC gpuprim_types Threads::Threads absl::check absl::cord
  absl::status_macros absl::statusor absl::str_format absl::synchronization absl::time)

add_library(gpuprim_expr STATIC expr/associativity.cc expr/builder.cc expr/compile.cc
  expr/functions.cc expr/parser.cc expr/program.cc)
target_link_libraries(gpuprim_expr PUBLIC gpuprim_base)

add_library(gpuprim_steps STATIC steps/pipeline.cc)
target_link_libraries(gpuprim_steps PUBLIC gpuprim_expr)

if(NOT GPUPRIM_SERVER)
  return()
endif()

add_library(gpuprim_core STATIC core/fold.cc core/partial.cc)
target_link_libraries(gpuprim_core PUBLIC gpuprim_types absl::status_macros absl::statusor absl::strings)

find_package(hwy 1.4 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
add_library(gpuprim_cpu_kernels STATIC cpu/column_machine.cc cpu/column_reduce.cc
  cpu/cpu_kernels.cc cpu/elementwise.cc cpu/expressions.cc cpu/narrow_program.cc
  cpu/segment_fold.cc cpu/serial_fold.cc cpu/sort.cc cpu/tile_tree.cc)
target_link_libraries(gpuprim_cpu_kernels PUBLIC gpuprim_core gpuprim_expr
  PRIVATE hwy::hwy hwy::hwy_contrib TBB::tbb absl::random_random)

if(GPUPRIM_CUDA)
  # The files that NVRTC compiles with each expression go into the program as text.
  foreach(header core/portable.h core/segments.h expr/primitives.h cuda/fold_levels.h
          cuda/fold_pieces.cuh cuda/look_back.cuh cuda/map_args.h cuda/scan_tiles.cuh
          cuda/segment_fold.cuh cuda/sweeps.cuh cuda/tile_pass.h cuda/tiles.cuh
          cuda/user_kernels.cuh)
    file(READ ${header} text)
    string(APPEND embedded "{\"kernels/${header}\", R\"header(${text})header\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endforeach()
  configure_file(cuda/headers.cc.in headers.cc @ONLY)

  add_library(gpuprim_cuda_kernels STATIC cuda/sort.cu cuda/segment_fold.cu cuda/fold.cu
    cuda/segment_sort.cu cuda/sample_sort/sample_sort.cu cuda/elementwise.cu cuda/copy.cu
    cuda/disk_cache.cc cuda/expressions.cc
    cuda/kernel_cache.cc cuda/launch.cc cuda/nvrtc.cc cuda/source.cc
    ${CMAKE_CURRENT_BINARY_DIR}/headers.cc)
  target_compile_options(gpuprim_cuda_kernels PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
  target_link_libraries(gpuprim_cuda_kernels PUBLIC gpuprim_core gpuprim_expr CUDA::cudart_static
    PRIVATE absl::crc32c absl::flat_hash_map absl::log ${CMAKE_DL_LIBS})
endif()
