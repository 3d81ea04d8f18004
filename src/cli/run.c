/* `tilerun run`: turns flags into the variables that tr_open reads, and runs a program. */
#include "../profile/folder.h"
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
#include <string.h>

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

static bool is_up_to(const char *text, uint64_t most) {
    uint64_t value;
    return read_number(&text, most, &value) && !*text;
}

static bool is_level(const char *text) { return is_up_to(text, 4); }
static bool is_group(const char *text) { return is_up_to(text, 8); }
static bool is_text(const char *text) { return *text; }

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

/* A row here is all that a new flag needs. Most leave out the last fields. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct flag {
    char letter; /* 0 if it has only a long name */
    const char *name, *placeholder, *variable, *help;
    bool (*accepts)(const char *value);
    const char *expects;
    const char *when_bare;  /* its value, if that may be left out */
    const char *other_name; /* or NULL */
} flags[] = {
    {'p', "platform", "NAME", "TILERUN_PLATFORM", "cpu (the default), a2a3sim, a5sim or cuda",
     is_name, "a platform's name, such as cpu"},
    {'d', "devices", "LIST", "TILERUN_DEVICES", "one rank for each, as in 0 or 0-3", is_device_list,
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
    {0, "enable-l2-swimlane", "[0-4]", "TILERUN_SWIMLANE", "record a swimlane; level 4 if bare",
     is_level, "a level from 0 to 4", "4", "enable-chip-swimlane"},
    {0, "enable-pmu", "[GROUP]", "TILERUN_PMU", "record counters; group 2 if bare", is_group,
     "a group from 1 to 8, or 0 for none", "2"},
    {0, "dump-tensor", "[=KERNELS]", "TILERUN_DUMP", "dump arguments; of all kernels if bare",
     is_text, "kernels' names, with commas between them", "*", "dump-args"},
    {'o', "output", "DIR", "TILERUN_OUTPUT", "where profiles go; " DEFAULT_OUTPUT " by default",
     is_text, "a folder"},
    {0, "may-drop", "[0|1]", "TILERUN_PROFILE_DROP", "lose records rather than wait for the disk",
     is_bit, "0 or 1", "1"},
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
    struct option names[2 * FLAG_COUNT + 2] = {{"help", no_argument, NULL, 'h'}}, *name = names + 1;
    for (int i = 0; i < FLAG_COUNT; i++) {
        int takes = flags[i].when_bare ? optional_argument : required_argument;
        *name++ = (struct option){flags[i].name, takes, NULL, flag_code(i)};
        if (flags[i].other_name)
            *name++ = (struct option){flags[i].other_name, takes, NULL, flag_code(i)};
        if (flags[i].letter) {
            *end++ = flags[i].letter;
            *end++ = ':';
        }
    }
    return getopt_long(argc, argv, letters, names, NULL);
}

/* A value that may be left out follows after a space only if it is a number, since any other word
 * is the program. */
static const char *value_of(const struct flag *flag, char **argv) {
    if (optarg)
        return optarg;
    const char *next = argv[optind];
    if (!next || !*next || next[strspn(next, "-.0123456789")] || !strpbrk(next, "0123456789"))
        return flag->when_bare;
    return argv[optind++];
}

static void print_help(void) {
    puts("usage: tilerun run [FLAG]... [--] PROGRAM [ARGUMENT]...\n\n"
         "Runs a program with each flag's variable set. Options that the program sets itself "
         "win.\n");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        char form[32];
        snprintf(form, sizeof form, "--%s%s%s", flag->name, flag->placeholder[1] == '=' ? "" : " ",
                 flag->placeholder);
        if (flag->letter)
            printf("  -%c, ", flag->letter);
        else
            printf("      ");
        printf("%-28s%-22s%s\n", form, flag->variable ? flag->variable : "", flag->help);
        if (flag->other_name)
            printf("        or --%s\n", flag->other_name);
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
        const char *value = value_of(flag, argv);
        if (!flag->accepts(value))
            return usage_error(&run_command, "--%s needs %s, not \"%s\"", flag->name, flag->expects,
                               value);
        if (!flag->variable) {
            seeds = strtoull(value, NULL, 10);
        } else if (setenv(flag->variable, value, true) != 0) {
            perror("tilerun run");
            return EXIT_CANNOT_START;
        }
    }
    if (optind == argc)
        return usage_error(&run_command, "no program given");
    return explore(argv + optind, seeds);
}

const command run_command = {"run", "Run a program on a platform of your choice, or profile it",
                             run};
