#include "pto_flags.h"

#include <stdlib.h>
#include <string.h>

static int take_level(const command *in, tr_pto_options *options) {
    const char *digit = strncmp(optarg, "level", 5) == 0 ? optarg + 5 : optarg;
    if (*digit < '1' || *digit > '3' || digit[1])
        return usage_error(in, "--pto-level is \"%s\", not level1, level2 or level3", optarg);
    options->level = *digit - '0';
    return EXIT_SUCCESS;
}

int take_pto_flag(const command *in, int code, char **argv, tr_pto_options *options) {
    switch (code) {
    case FLAG_INSERT_SYNC:
        if (!optarg || !strcmp(optarg, "true") || !strcmp(optarg, "1"))
            options->sync = TR_PTO_INSERT_SYNC;
        else if (strcmp(optarg, "false") && strcmp(optarg, "0"))
            return usage_error(in, "--enable-insert-sync is \"%s\", not true or false", optarg);
        return EXIT_SUCCESS;
    case FLAG_LEVEL:
        return take_level(in, options);
    case FLAG_ARCH:
        options->arch = optarg;
        return EXIT_SUCCESS;
    case ':':
        return usage_error(in, "%s needs a value", argv[optind - 1]);
    default:
        return optopt && optopt < FLAG_INSERT_SYNC
                   ? usage_error(in, "unknown flag \"-%c\"", optopt)
                   : usage_error(in, "unknown flag \"%s\"", argv[optind - 1]);
    }
}

int open_pto(const command *in, int argc, char **argv, const tr_pto_options *options,
             tr_pto **program) {
    if (argc - optind != 1)
        return usage_error(in, "it takes one file, not %d", argc - optind);
    tr_pto_error error;
    const char *path = strcmp(argv[optind], "-") ? argv[optind] : "/dev/stdin";
    if (tr_pto_open(path, options, program, &error) != TR_OK) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    fputs(tr_pto_notes(*program), stderr);
    return EXIT_SUCCESS;
}
