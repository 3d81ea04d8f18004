/* The assembler's benchmarks: what inserted sync costs a kernel, and how long assembling takes.
 * With --modelled it runs only the first, which is the same on every machine. */
#include "bench.h"

#include <stdlib.h>
#include <string.h>

static tr_pto *or_exit(tr_status status, tr_pto *const *program, const tr_pto_error *error) {
    if (status == TR_OK)
        return *program;
    fprintf(stderr, "%s\n", error->text);
    exit(EXIT_FAILURE);
}

tr_pto *assemble_or_exit(const char *name, const char *text, size_t length) {
    tr_pto *program;
    tr_pto_error error;
    return or_exit(tr_pto_assemble(name, text, length, NULL, &program, &error), &program, &error);
}

tr_pto *open_or_exit(const char *kernel_name) {
    char path[4096];
    snprintf(path, sizeof path, "%s%s.pto", KERNELS, kernel_name);
    tr_pto *program;
    tr_pto_error error;
    return or_exit(tr_pto_open(path, NULL, &program, &error), &program, &error);
}

int main(int argc, char **argv) {
    const bool is_modelled = argc == 2 && strcmp(argv[1], "--modelled") == 0;
    if (argc > 1 && !is_modelled) {
        fprintf(stderr, "usage: %s [--modelled]\n", argv[0]);
        return 2;
    }
    const bool is_good = compare_with_hand_sync();
    if (!is_modelled)
        time_assembling();
    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}
