gpuprim_add_test(unit_test
  SOURCES admission_test.cc block_pool_test.cc buffer_store_test.cc partial_test.cc scalar_test.cc
  LIBRARIES gpuprim_engine rapidcheck)
# Optimising would take longer than these tests do.
target_compile_options(unit_test PRIVATE -O0)
