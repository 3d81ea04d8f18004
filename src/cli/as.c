/* `tilerun as`: assembles a .pto file into C, C++ or .pto. */
#include "pto_flags.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FLAG_EMIT = FIRST_OWN_FLAG, FORMAT_COUNT = 3 };

static void print_help(void) {
    puts("usage: tilerun as [FLAG]... FILE\n\n"
         "Verifies a .pto file, gives its tiles addresses, and writes it out. FILE may be -.\n\n"
         "  -o FILE                where to; standard output by default\n"
         "  --emit c|pto|cpp       tilerun kernels, .pto with addresses and sync, or PTO-ISA C++;\n"
         "                         by default as the output's name ends, or else "
         "c\n" PTO_FLAGS_HELP);
}

/* A tr_pto_format, or FORMAT_COUNT. */
static int format_named(const char *name) {
    static const char *const names[FORMAT_COUNT] = {"c", "pto", "cpp"};
    int format = 0;
    while (format < FORMAT_COUNT && strcmp(name, names[format]))
        format++;
    return format;
}

static bool are_one_file(const char *a, const char *b) {
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && S_ISREG(x.st_mode) && x.st_dev == y.st_dev &&
           x.st_ino == y.st_ino;
}

static int write_out(const tr_pto *program, tr_pto_format format, const char *path) {
    const bool is_file = strcmp(path, "-");
    FILE *to = is_file ? fopen(path, "w") : stdout;
    bool is_written = to && tr_pto_emit(program, format, to) == TR_OK;
    if (to && is_file)
        is_written &= fclose(to) == 0;
    if (!is_written)
        fprintf(stderr, "tilerun as: cannot write %s: %s\n", is_file ? path : "the output",
                strerror(errno));
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int assemble(int argc, char **argv) {
    static const struct option flags[] = {
        PTO_FLAGS, {"emit", required_argument, NULL, FLAG_EMIT}, {0}};
    tr_pto_options options = {.sync = TR_PTO_AS_WRITTEN};
    const char *output = "-", *emit = NULL;
    for (int code, status; (code = getopt_long(argc, argv, ":ho:", flags, NULL)) != -1;) {
        if (code == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        if (code == 'o')
            output = optarg;
        else if (code == FLAG_EMIT)
            emit = optarg;
        else if ((status = take_pto_flag(&as_command, code, argv, &options)))
            return status;
    }
    const char *dot = strrchr(output, '.');
    const int format = format_named(emit ? emit : dot ? dot + 1 : "c");
    if (emit && format == FORMAT_COUNT)
        return usage_error(&as_command, "--emit is \"%s\", not c, pto or cpp", emit);
    if (optind < argc && are_one_file(argv[optind], output))
        return usage_error(&as_command, "the output would overwrite the input, %s", output);

    tr_pto *program = NULL;
    int status = open_pto(&as_command, argc, argv, &options, &program);
    if (status == EXIT_SUCCESS)
        status = write_out(program, format == FORMAT_COUNT ? TR_PTO_EMIT_C : format, output);
    tr_pto_close(program);
    return status;
}

const command as_command = {"as", "assemble a .pto kernel", assemble};
