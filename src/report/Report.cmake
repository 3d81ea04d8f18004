# `tilerun report`. The library exports only tr_*, so the command has its own copy of the reader.
file(GLOB report_sources CONFIGURE_DEPENDS report/*.c profile/read*.c profile/export*.c)
file(GLOB page_parts CONFIGURE_DEPENDS report/page.html report/page.css report/*.js)

add_library(tilerun_report STATIC ${report_sources} report/page_parts.S base/error.c base/vector.c)
target_include_directories(tilerun_report PUBLIC .)
target_link_libraries(tilerun_report PUBLIC tilerun Threads::Threads)
set_source_files_properties(report/page_parts.S PROPERTIES
  OBJECT_DEPENDS "${page_parts}" COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_LIST_DIR})

target_sources(tilerun_command PRIVATE cli/report.c)
target_link_libraries(tilerun_command PRIVATE tilerun_report)
