set(generated ${PROJECT_BINARY_DIR}/proto)
set(protos)
set(sources)
foreach(name array buffers compute info shared_memory)
  list(APPEND protos ${CMAKE_CURRENT_SOURCE_DIR}/gpuprim/v1/${name}.proto)
  list(APPEND sources ${generated}/gpuprim/v1/${name}.pb.cc ${generated}/gpuprim/v1/${name}.grpc.pb.cc)
endforeach()
add_custom_command(
  OUTPUT ${sources}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${protos}
  DEPENDS ${protos})

# Most of each file's compile time is gRPC's headers, so they are compiled as one.
add_library(gpuprim_proto STATIC ${sources} wire.cc)
set_target_properties(gpuprim_proto PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
list(FILTER sources INCLUDE REGEX "grpc")
set_source_files_properties(${sources} wire.cc PROPERTIES UNITY_GROUP services)
target_include_directories(gpuprim_proto SYSTEM PUBLIC ${generated})
target_link_libraries(gpuprim_proto PUBLIC gpuprim_types gRPC::grpc++ protobuf::libprotobuf)
