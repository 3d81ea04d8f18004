file(GLOB pto_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(tilerun_objects PRIVATE ${pto_sources})
target_sources(tilerun_command PRIVATE cli/as.c cli/check.c cli/pto_flags.c)
