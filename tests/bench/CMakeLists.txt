find_package(benchmark CONFIG REQUIRED)

add_library(gpuprim_workload STATIC workload.cc)
target_link_libraries(gpuprim_workload PUBLIC gpuprim_base)

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE gpuprim_workload gpuprim_backend benchmark::benchmark)

add_executable(client_bench client_bench.cc)
target_link_libraries(client_bench PRIVATE gpuprim_workload gpuprim_client absl::flags_parse)

add_executable(sweep_client sweep/sweep_client.cc)
target_link_libraries(sweep_client PRIVATE gpuprim_client gpuprim_base)

gpuprim_generate_stubs(echo_sources ${CMAKE_CURRENT_SOURCE_DIR} echo)
add_executable(grpc_floor grpc_floor.cc ${echo_sources})
target_include_directories(grpc_floor SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(grpc_floor PRIVATE gpuprim_base gRPC::grpc++ protobuf::libprotobuf)

if(GPUPRIM_CUDA)
  add_executable(cub_segments cub_segments.cu)
  # CUB's sorts take a minute to compile, so only ./dev bench builds this.
  add_executable(cub_bench EXCLUDE_FROM_ALL cub_bench.cu)
  target_compile_options(cub_bench PRIVATE --expt-relaxed-constexpr)
  target_link_libraries(cub_bench PRIVATE gpuprim_cuda_kernels)
endif()
