/* The files that other tools read, written from profile.bin. */
#ifndef TILERUN_PROFILE_EXPORT_H
#define TILERUN_PROFILE_EXPORT_H

#include "base/error.h"

/* Writes l2_perf_records.json, pmu.csv and dump/ beside the folder's profile.bin, for whichever
 * collectors were on. */
bool profile_export(const char *folder, message *why);

#endif
