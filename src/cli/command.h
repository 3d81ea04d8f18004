/* A subcommand of `tilerun`. Each has a file of its own and a row in main.c. */
#ifndef TILERUN_CLI_COMMAND_H
#define TILERUN_CLI_COMMAND_H

enum { EXIT_USAGE = 2 };

typedef struct command {
    const char *name;
    const char *summary;
    int (*main)(int argc, char **argv); /* argv[0] is the subcommand's name */
} command;

extern const command run_command, report_command, as_command, check_command;

/* Says what is wrong and where the help is, and returns EXIT_USAGE. `in` is NULL for a mistake
 * that comes before any subcommand. */
__attribute__((format(printf, 2, 3))) int usage_error(const command *in, const char *format, ...);

#endif
