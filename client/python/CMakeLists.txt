find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/gpuprim)

nanobind_add_module(gpuprim_python STABLE_ABI NB_DOMAIN gpuprim NB_SUPPRESS_WARNINGS
  src/arrays.cc src/calls.cc src/connection.cc src/jobs.cc src/module.cc)
target_link_libraries(gpuprim_python PRIVATE gpuprim_client)
# grpcio, pyarrow and torch bring their own copies of gRPC, protobuf and Abseil.
target_link_options(gpuprim_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
set_target_properties(gpuprim_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map
  INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS gpuprim_python LIBRARY DESTINATION gpuprim COMPONENT python)
else()
  add_custom_target(gpuprim_python_sources
    COMMAND ${CMAKE_COMMAND} -E copy_directory_if_different ${CMAKE_CURRENT_SOURCE_DIR}/gpuprim ${package})
  add_dependencies(gpuprim_python gpuprim_python_sources)
endif()
