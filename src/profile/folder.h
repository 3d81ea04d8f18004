/* Where a profile goes. A program's first runtime writes straight into the output folder, and
 * later ones into run2/, run3/ and so on. Several ranks have rank0/, rank1/... within those. */
#ifndef TILERUN_PROFILE_FOLDER_H
#define TILERUN_PROFILE_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#define DEFAULT_OUTPUT "tilerun-profile"

#define RECORDS_FILE "l2_perf_records.json"
#define COUNTERS_FILE "pmu.csv"
#define DUMP_FOLDER "dump"
#define MANIFEST_FILE "manifest.json"

/* Set by whoever has cleared the folder for the programs that it starts. */
#define KEEP_OUTPUT_VARIABLE "TILERUN_OUTPUT_KEEP"

typedef struct rank_place {
    int rank, rank_count;
    bool has_all_ranks; /* in this process */
} rank_place;

/* Makes a new profile.bin, and puts its folder's absolute path in `folder`. A program's first use
 * of an output folder replaces an older program's profiles. Returns NULL and sets errno if it
 * fails. */
FILE *folder_claim(const char *output, rank_place place, char folder[PATH_MAX]);

/* A file with no name, on the disk that the user chose. Returns NULL and sets errno if it fails. */
FILE *folder_temporary_file(const char *folder);

/* Removes the profiles that no program is still writing, and no other files. */
void folder_clear(const char *output);

/* Removes what was exported from an earlier profile.bin in this one folder. */
void folder_remove_exports(const char *folder);

#endif
