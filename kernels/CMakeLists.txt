add_library(gpuprim_types STATIC core/types.cc)
target_include_directories(gpuprim_types PUBLIC core/include ${PROJECT_SOURCE_DIR})
