find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

add_library(gpuprim_test_support STATIC support/daemon.cc support/temp_folder.cc)
target_link_libraries(gpuprim_test_support PUBLIC gpuprim_client GTest::gmock absl::check)

add_library(gpuprim_small_engine STATIC support/small_engine.cc)
target_link_libraries(gpuprim_small_engine PUBLIC gpuprim_engine gpuprim_test_support)

# gpuprim_add_test(NAME SOURCES file... [LIBRARIES target...])
function(gpuprim_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE gpuprim_test_support GTest::gtest_main ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 600)
endfunction()

# gpuprim_add_pytest(NAME PATH)
function(gpuprim_add_pytest name path)
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python")
endfunction()

add_executable(cpp_example ${PROJECT_SOURCE_DIR}/client/examples/example.cc)
target_link_libraries(cpp_example PRIVATE gpuprim::client)

add_subdirectory(unit)
add_subdirectory(conformance)
add_subdirectory(e2e)
add_subdirectory(fuzz)
add_subdirectory(sanitize)
if(NOT GPUPRIM_SANITIZERS)
  add_subdirectory(bench)
endif()
