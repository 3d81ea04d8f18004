#include "command.h"

#include <stdarg.h>
#include <stdio.h>

int usage_error(const command *in, const char *format, ...) {
    const char *space = in ? " " : "", *name = in ? in->name : "";
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "tilerun%s%s: ", space, name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry `tilerun%s%s --help`.\n", space, name);
    va_end(arguments);
    return EXIT_USAGE;
}
