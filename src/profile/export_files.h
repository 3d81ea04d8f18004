/* What the writers of the exported files share. docs/report.md lists the fields. */
#ifndef TILERUN_PROFILE_EXPORT_FILES_H
#define TILERUN_PROFILE_EXPORT_FILES_H

#include "profile/export_output.h"
#include "profile/folder.h"
#include "profile/read.h"

/* Writes those of the profile's files that the folder lacks. */
bool export_missing(const profile *p, const char *folder, message *why);

void put_records(output *o, const profile *p);
bool export_dump(const profile *p, const char *dump_folder, bool replaces, message *why);

/* Members of a JSON object, each followed by a comma: the platform, the totals and the remarks. */
void put_run_fields(output *o, const profile *p);

#endif
