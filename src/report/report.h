/* Reading profiles. docs/report.md is the manual. */
#ifndef TILERUN_REPORT_REPORT_H
#define TILERUN_REPORT_REPORT_H

#include <stdbool.h>

bool has_profile(const char *folder);

/* For each run in the folder, prints the summary, writes the trace, graph and page, and says where
 * they are. Errors go to stderr. Returns an exit status. */
int report_folder(const char *folder);

/* The same, but it writes no file. */
int summarise_folder(const char *folder);

#endif
