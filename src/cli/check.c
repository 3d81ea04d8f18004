/* `tilerun check`: its flags, and the choice of kernels to try. */
#include "pto_flags.h"
#include "trials.h"

#include <stdlib.h>
#include <string.h>

enum { FLAG_ARG = FIRST_OWN_FLAG, FLAG_KERNEL, FLAG_BLOCKS, FLAG_RANKS };

static void print_help(void) {
    puts("usage: tilerun check [FLAG]... FILE\n\n"
         "Runs a .pto file's kernels on a simulator with just the sync that they have, and fails "
         "if\n"
         "a device could get them wrong.\n\n"
         "  -p, --platform CHIP    a2a3sim or a5sim; by default the file's\n"
         "  --arg NAME=VALUE       a number, or the elements that a pointer has. NAME is the\n"
         "                         parameter's or its place from 0; VALUE may list one for each "
         "rank.\n"
         "                         Integers that are not set are tried at several small values\n"
         "  --kernel NAME          only this one\n"
         "  --blocks N             blocks of the task; 1 by default\n"
         "  --ranks N              by default 2 for a kernel that communicates, and else "
         "1\n" PTO_FLAGS_HELP);
}

static bool is_chosen(const request *r, const tr_pto *program, const tr_pto_kernel *kernel) {
    return !r->kernel || tr_pto_find(program, r->kernel) == kernel;
}

static int check_request(const request *r, const tr_pto *program) {
    if (r->kernel && !tr_pto_find(program, r->kernel))
        return usage_error(&check_command, "the file has no kernel \"%s\"", r->kernel);
    if (!tr_pto_kernel_at(program, 0))
        return usage_error(&check_command, "the file has no public function");
    for (int s = 0; s < r->setting_count; s++) {
        bool is_used = false;
        const tr_pto_kernel *kernel;
        for (int i = 0; (kernel = tr_pto_kernel_at(program, i)); i++)
            is_used |= is_chosen(r, program, kernel) && param_set_by(kernel, r->settings[s]) >= 0;
        if (!is_used)
            return usage_error(&check_command, "--arg %s names no parameter", r->settings[s]);
    }
    return EXIT_SUCCESS;
}

static int check_program(const request *r, const tr_pto *program) {
    char platform[32];
    snprintf(platform, sizeof platform, "%ssim", tr_pto_arch(program));
    int status = check_request(r, program);
    const tr_pto_kernel *kernel;
    for (int i = 0; status == EXIT_SUCCESS && (kernel = tr_pto_kernel_at(program, i)); i++)
        if (is_chosen(r, program, kernel))
            status = check_kernel(r, kernel, r->platform ? r->platform : platform);
    return status;
}

static int take_count(const char *flag, int most, int *count) {
    tr_arg value = {0};
    if (strchr(optarg, ',') || !read_value(optarg, false, 0, &value) || value.as.i64 < 1 ||
        value.as.i64 > most)
        return usage_error(&check_command, "%s is \"%s\", not a number from 1 to %d", flag, optarg,
                           most);
    *count = (int)value.as.i64;
    return EXIT_SUCCESS;
}

static int take_flag(request *r, int code, char **argv) {
    switch (code) {
    case 'p':
        if (!strcmp(optarg, "a5sim") || !strcmp(optarg, "a5"))
            r->platform = "a5sim";
        else if (!strcmp(optarg, "a2a3sim") || !strcmp(optarg, "a2a3") || !strcmp(optarg, "a3"))
            r->platform = "a2a3sim";
        else
            return usage_error(&check_command, "the chip is \"%s\", not a2a3sim or a5sim", optarg);
        return EXIT_SUCCESS;
    case FLAG_ARG:
        if (!strchr(optarg, '='))
            return usage_error(&check_command, "--arg is \"%s\", not NAME=VALUE", optarg);
        if (r->setting_count == sizeof r->settings / sizeof *r->settings)
            return usage_error(&check_command, "there are too many --arg");
        r->settings[r->setting_count++] = optarg;
        return EXIT_SUCCESS;
    case FLAG_KERNEL:
        r->kernel = optarg;
        return EXIT_SUCCESS;
    case FLAG_BLOCKS:
        return take_count("--blocks", INT16_MAX, &r->blocks);
    case FLAG_RANKS:
        return take_count("--ranks", MAX_RANKS, &r->ranks);
    default:
        return take_pto_flag(&check_command, code, argv, &r->options);
    }
}

static int check(int argc, char **argv) {
    static const struct option flags[] = {PTO_FLAGS,
                                          {"platform", required_argument, NULL, 'p'},
                                          {"arg", required_argument, NULL, FLAG_ARG},
                                          {"kernel", required_argument, NULL, FLAG_KERNEL},
                                          {"blocks", required_argument, NULL, FLAG_BLOCKS},
                                          {"ranks", required_argument, NULL, FLAG_RANKS},
                                          {0}};
    request r = {.options = {.sync = TR_PTO_MANUAL_SYNC}, .blocks = 1};
    int status = EXIT_SUCCESS;
    for (int code; !status && (code = getopt_long(argc, argv, ":hp:", flags, NULL)) != -1;) {
        if (code == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        status = take_flag(&r, code, argv);
    }
    if (r.platform && !r.options.arch)
        r.options.arch = strcmp(r.platform, "a5sim") ? "a2a3" : "a5";
    unsetenv("TILERUN_CHECK"); /* which could only make this pass unseen */
    tr_pto *program = NULL;
    if (status == EXIT_SUCCESS)
        status = open_pto(&check_command, argc, argv, &r.options, &program);
    if (status == EXIT_SUCCESS)
        status = check_program(&r, program);
    tr_pto_close(program);
    return status;
}

const command check_command = {"check", "run a .pto kernel on a simulator, and report its races",
                               check};
