/* `tilerun run`: turns flags into the variables that tr_open reads, and runs a program. */
#include "command.h"
#include "explore.h"
#include "process.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Reads decimal digits at *text and moves past them. False if there are none, or too many. */
static bool read_number(const char **text, uint64_t most, uint64_t *value) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0 && *value <= most;
}

/* Which platforms exist is for the program's own library to say. */
static bool is_name(const char *text) { return isalpha((unsigned char)*text); }

static bool is_count(const char *text) {
    uint64_t count;
    return read_number(&text, INT_MAX, &count) && !*text && count > 0;
}

static bool is_seed(const char *text) {
    uint64_t seed;
    return read_number(&text, UINT64_MAX, &seed) && !*text;
}

static bool is_bit(const char *text) { return (*text == '0' || *text == '1') && !text[1]; }

/* devices = range {"," range}    range = number ["-" number] */
static bool is_device_list(const char *text) {
    for (;; text++) {
        uint64_t first, last;
        if (!read_number(&text, INT_MAX, &first))
            return false;
        if (*text == '-') {
            text++;
            if (!read_number(&text, INT_MAX, &last) || last < first)
                return false;
        }
        if (*text != ',')
            return !*text;
    }
}

/* A row here is all that a new flag needs. */
static const struct flag {
    char letter; /* 0 if it has only a long name */
    const char *name, *placeholder, *variable, *help;
    bool (*accepts)(const char *value);
    const char *expects;
} flags[] = {
    {'p', "platform", "NAME", "TILERUN_PLATFORM", "cpu (the default), a2a3sim or a5sim", is_name,
     "a platform's name, such as cpu"},
    {'d', "devices", "LIST", "TILERUN_DEVICES", "the devices, as in 0 or 0-1", is_device_list,
     "device numbers, such as 0, 0-1 or 0,2-3"},
    {'t', "threads", "N", "TILERUN_THREADS", "worker threads; one a CPU by default", is_count,
     "a whole number from 1 to 2147483647"},
    {0, "seed", "N", "TILERUN_SEED", "a simulator's seed; 0 by default", is_seed,
     "a whole number from 0 to 2^64 - 1"},
    {0, "seeds", "N", NULL, "try N seeds from there, until one fails", is_count,
     "a whole number from 1 to 2147483647"},
    {0, "clusters", "N", "TILERUN_CLUSTERS", "simulate only N of the chip's clusters", is_count,
     "a whole number from 1 to 2147483647"},
    {0, "check", "0|1", "TILERUN_CHECK", "a simulator's checker; on by default", is_bit, "0 or 1"},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

/* What getopt_long returns for the flag. */
static int flag_code(int index) {
    return flags[index].letter ? flags[index].letter : UCHAR_MAX + 1 + index;
}

static const struct flag *find_flag(int code) {
    for (int i = 0; i < FLAG_COUNT; i++)
        if (flag_code(i) == code)
            return &flags[i];
    return NULL;
}

static int next_flag_code(int argc, char **argv) {
    /* '+' leaves the program's own flags alone, and ':' leaves the messages to us. */
    char letters[4 + 2 * FLAG_COUNT] = "+:h", *end = letters + 3;
    struct option names[FLAG_COUNT + 2] = {[FLAG_COUNT] = {"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < FLAG_COUNT; i++) {
        names[i] = (struct option){flags[i].name, required_argument, NULL, flag_code(i)};
        if (flags[i].letter) {
            *end++ = flags[i].letter;
            *end++ = ':';
        }
    }
    return getopt_long(argc, argv, letters, names, NULL);
}

static void print_help(void) {
    puts("usage: tilerun run [FLAG]... [--] PROGRAM [ARGUMENT]...\n\n"
         "Runs a program with each flag's variable set. Options that the program sets itself "
         "win.\n");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        char form[32];
        snprintf(form, sizeof form, "--%s %s", flag->name, flag->placeholder);
        if (flag->letter)
            printf("  -%c, ", flag->letter);
        else
            printf("      ");
        printf("%-17s%-18s%s\n", form, flag->variable ? flag->variable : "", flag->help);
    }
    puts("\nThe exit status is the program's, or 128 plus the signal that ended it; 127 if it was\n"
         "not found, 126 if it could not start, and 2 for a mistake in the flags.");
}

static int run(int argc, char **argv) {
    uint64_t seeds = 0;
    for (;;) {
        const char *word = argv[optind];
        int code = next_flag_code(argc, argv);
        if (code == -1)
            break;
        if (code == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        const struct flag *flag = find_flag(code == ':' ? optopt : code);
        if (!flag)
            return usage_error(&run_command, "unknown flag \"%s\"", word);
        if (code == ':')
            return usage_error(&run_command, "--%s needs %s", flag->name, flag->expects);
        if (!flag->accepts(optarg))
            return usage_error(&run_command, "--%s needs %s, not \"%s\"", flag->name, flag->expects,
                               optarg);
        if (!flag->variable) {
            seeds = strtoull(optarg, NULL, 10);
        } else if (setenv(flag->variable, optarg, true) != 0) {
            perror("tilerun run");
            return EXIT_CANNOT_START;
        }
    }
    if (optind == argc)
        return usage_error(&run_command, "no program given");
    return explore(argv + optind, seeds);
}

const command run_command = {"run", "Run a program with the platform and threads of your choice",
                             run};
