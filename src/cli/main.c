/* The `tilerun` command: finds the subcommand and hands over. */
#include "command.h"

#include <tilerun/tilerun.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {&run_command, &report_command, &as_command,
                                          &check_command, NULL};

static void print_help(void) {
    puts("usage: tilerun COMMAND [ARGUMENT]...\n"
         "       tilerun --help | --version\n\n"
         "Commands:");
    for (const command *const *c = commands; *c; c++)
        printf("  %-10s%s\n", (*c)->name, (*c)->summary);
    puts("\n`tilerun COMMAND --help` describes each.");
}

int main(int argc, char **argv) {
    if (argc < 2)
        return usage_error(NULL, "no command given");
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        print_help();
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        printf("tilerun %s\n", tr_version());
        return EXIT_SUCCESS;
    }
    for (const command *const *c = commands; *c; c++)
        if (strcmp(word, (*c)->name) == 0)
            return (*c)->main(argc - 1, argv + 1);
    return usage_error(NULL, "unknown %s \"%s\"", word[0] == '-' ? "flag" : "command", word);
}
