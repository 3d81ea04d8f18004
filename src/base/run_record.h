/* What a simulator leaves for `tilerun run`, in a file that outlives a crash: the kernel that is
 * running, and after it the summary of each runtime that has closed. */
#ifndef TILERUN_BASE_RUN_RECORD_H
#define TILERUN_BASE_RUN_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#define RUN_RECORD_VARIABLE "TILERUN_RUN_RECORD"

typedef struct run_record {
    uint64_t seed;
    bool was_opened, in_kernel, lost_an_error;
    char kernel[128], site[256], core[24];
    char summary[4096]; /* of a runtime that is still open */
} run_record;

/* Returns NULL unless the program was started by `tilerun run`. */
run_record *run_record_open(void);
void run_record_enter(run_record *r, const char *kernel, const char *site, const char *core,
                      uint64_t seed);
void run_record_update(run_record *r, const char *summary);
void run_record_close(run_record *r, const char *summary, bool lost_an_error);

#endif
