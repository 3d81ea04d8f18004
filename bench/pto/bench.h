#ifndef TILERUN_BENCH_PTO_BENCH_H
#define TILERUN_BENCH_PTO_BENCH_H

#include <tilerun/pto.h>

/* With inserted sync. Exits if the text does not assemble. */
tr_pto *assemble_or_exit(const char *name, const char *text, size_t length);
tr_pto *open_or_exit(const char *kernel_name);

/* Each prints a table. The first returns whether every result is right and on target. */
bool compare_with_hand_sync(void);
void time_assembling(void);

#endif
