# What tests/report/test_report.py profiles.
add_executable(report_programs report/programs.c)
target_link_libraries(report_programs PRIVATE tilerun)
