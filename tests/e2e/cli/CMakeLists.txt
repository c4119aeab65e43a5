if(GPUPRIM_CLI)
  gpuprim_add_test(cli_formats_test SOURCES npy_header_test.cc text_test.cc
                   LIBRARIES gpuprim_cli_files)
  gpuprim_add_pytest(cli .)
endif()
