# Someone else's project. It takes gpuprim from the git URL in FROM_GIT, or else finds it installed.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(gpuprim GIT_REPOSITORY ${FROM_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(gpuprim)
else()
  find_package(gpuprim 0.1 CONFIG REQUIRED)
endif()

add_executable(example example.cc)
target_link_libraries(example PRIVATE gpuprim::client)
