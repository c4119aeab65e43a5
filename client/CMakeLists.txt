add_library(gpuprim_client STATIC src/backoff.cc src/call.cc src/client.cc src/client_state.cc
  src/dialer.cc src/fork.cc src/job.cc src/leases.cc src/link.cc src/memory.cc src/outputs.cc
  src/request.cc src/run_job.cc src/server.cc src/servers.cc src/session.cc src/stream_transfer.cc)
add_library(gpuprim::client ALIAS gpuprim_client)
target_include_directories(gpuprim_client PUBLIC include)
target_compile_features(gpuprim_client PUBLIC cxx_std_20)
target_compile_definitions(gpuprim_client PRIVATE GPUPRIM_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpuprim_client
  PUBLIC gpuprim_types absl::status_macros absl::statusor absl::str_format absl::strings absl::time
  PRIVATE gpuprim_base gpuprim_proto_steps absl::random_random)

if(GPUPRIM_CLI)
  add_subdirectory(cli)
endif()
if(GPUPRIM_PYTHON)
  add_subdirectory(python)
endif()
