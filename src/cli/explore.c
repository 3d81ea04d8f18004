#include "explore.h"

#include "../base/run_record.h"
#include "../profile/fatal_signals.h"
#include "../profile/folder.h"
#include "command.h"
#include "process.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The program opens it by our descriptor, so nothing is left behind however either of us ends. */
static FILE *new_record(void) {
    char path[64];
    int file = memfd_create("tilerun", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), file);
    if (file < 0 || ftruncate(file, sizeof(run_record)) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
        setenv(RUN_RECORD_VARIABLE, path, true) != 0)
        return NULL;
    return fdopen(file, "r");
}

static void print_word(const char *word) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && word[strspn(word, plain)] == '\0') {
        fprintf(stderr, " %s", word);
        return;
    }
    fputs(" '", stderr);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", stderr);
        else
            fputc(*word, stderr);
    fputc('\'', stderr);
}

static void print_replay(char *const *argv, uint64_t seed) {
    static const char *const kept[][2] = {{"TILERUN_PLATFORM", "-p"},
                                          {"TILERUN_DEVICES", "-d"},
                                          {"TILERUN_CLUSTERS", "--clusters"},
                                          {"TILERUN_CHECK", "--check"}};
    fputs("tilerun: replay with:\n ", stderr);
    print_word(program_invocation_name);
    print_word("run");
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
        const char *value = getenv(kept[i][0]);
        if (value && *value) {
            print_word(kept[i][1]);
            print_word(value);
        }
    }
    fprintf(stderr, " --seed %" PRIu64 " --", seed);
    for (; *argv; argv++)
        print_word(*argv);
    fputc('\n', stderr);
}

static bool is_on(const char *variable) {
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

/* Where the program's profiles will go, or NULL if none is asked for. The path is absolute, so that
 * the program may change its folder. */
static const char *choose_output(void) {
    if (!is_on("TILERUN_SWIMLANE") && !is_on("TILERUN_PMU") && !is_on("TILERUN_DUMP"))
        return NULL;
    static char absolute[2 * PATH_MAX], here[PATH_MAX];
    const char *given = getenv("TILERUN_OUTPUT");
    given = given && *given ? given : DEFAULT_OUTPUT;
    bool is_relative = *given != '/' && getcwd(here, sizeof here);
    snprintf(absolute, sizeof absolute, "%s%s%s", here, is_relative ? "/" : "", given);
    setenv("TILERUN_OUTPUT", absolute, true);
    setenv(KEEP_OUTPUT_VARIABLE, "1", true);
    setenv(SAVE_ON_SIGNAL_VARIABLE, "1", false);
    return absolute;
}

typedef struct outcome {
    int status;
    bool was_simulated;
} outcome;

static outcome run_once(char *const *argv, bool is_exploring, bool is_last) {
    FILE *file = new_record();
    if (!file) {
        perror("tilerun run");
        return (outcome){EXIT_CANNOT_START, false};
    }
    outcome result = {process_run(argv), false};
    run_record record = {0};
    if (fread(&record, sizeof record, 1, file) == 1 && record.in_kernel)
        fprintf(stderr,
                "tilerun: it ended in kernel \"%.127s\" (%.23s, submitted at %.255s), seed %" PRIu64
                "\n",
                record.kernel, record.core, record.site, record.seed);
    result.was_simulated = record.was_opened;
    if (is_exploring && result.status == 0 && record.lost_an_error)
        result.status = EXIT_FAILURE;
    if (is_last || result.status != 0) {
        for (char line[1024]; fgets(line, sizeof line, file);)
            fputs(line, stderr);
        fprintf(stderr, "%.*s", (int)sizeof record.summary, record.summary);
    }
    fclose(file);
    return result;
}

static int try_seeds(char *const *argv, uint64_t seeds, const char *output) {
    const char *given = getenv("TILERUN_SEED");
    uint64_t first = given ? strtoull(given, NULL, 10) : 0;
    for (uint64_t done = 0; done == 0 || done < seeds; done++) {
        char seed[24];
        snprintf(seed, sizeof seed, "%" PRIu64, first + done);
        if (seeds > 0)
            setenv("TILERUN_SEED", seed, true);
        if (output)
            folder_clear(output);
        outcome result = run_once(argv, seeds > 0, done + 1 >= seeds);
        if (result.status != 0 && result.was_simulated)
            print_replay(argv, first + done);
        if (result.status != 0)
            return result.status;
        if (seeds > 0 && !result.was_simulated) {
            fputs("tilerun run: --seeds needs a simulator, and the program opened none; add -p "
                  "a2a3sim or -p a5sim\n",
                  stderr);
            return EXIT_USAGE;
        }
    }
    if (seeds > 0)
        fprintf(stderr, "tilerun: seeds %" PRIu64 " to %" PRIu64 " passed\n", first,
                first + seeds - 1);
    return 0;
}

int explore(char *const *argv, uint64_t seeds) {
    const char *output = choose_output();
    int status = try_seeds(argv, seeds, output);
    if (!output || status == EXIT_CANNOT_START || status == EXIT_NOT_FOUND)
        return status;
    if (!has_profile(output)) {
        fprintf(stderr,
                "tilerun: no profile was written to %s. The program opened no runtime, failed to, "
                "or chose a folder of its own\n",
                output);
        return status;
    }
    int report_status = report_folder(output);
    return status != 0 ? status : report_status;
}
