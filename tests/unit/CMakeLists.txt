gpuprim_add_test(unit_test
  SOURCES admission_test.cc block_pool_test.cc buffer_store_test.cc copy_test.cc partial_test.cc
    scalar_test.cc
  LIBRARIES gpuprim_engine rapidcheck)
if(GPUPRIM_CUDA)
  target_sources(unit_test PRIVATE disk_cache_test.cc kernel_cache_test.cc nvrtc_test.cc)
  target_link_libraries(unit_test PRIVATE gpuprim_cuda_kernels)
endif()
# Optimising would take longer than these tests do.
target_compile_options(unit_test PRIVATE -O0)

if(GPUPRIM_CUDA)
  gpuprim_add_test(sample_sort_test SOURCES sample_sort_test.cc
    LIBRARIES gpuprim_cuda_kernels gpuprim_oracle)
endif()
