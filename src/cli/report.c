/* `tilerun report`: its arguments. src/report does the work. */
#include "report/report.h"
#include "command.h"

#include <getopt.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: tilerun report [--summary] [DIR]\n\n"
    "Says where the time of a profiled run went, and writes report.html, trace.json and\n"
    "graph.dot into DIR. DIR is the profile's folder, tilerun-profile by default.\n\n"
    "  -s, --summary   print the summary and write no file\n"
    "  -h, --help      print this\n";

static int report(int argc, char **argv) {
    static const struct option flags[] = {
        {"summary", no_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool writes = true;
    opterr = 0;
    for (int flag; (flag = getopt_long(argc, argv, "sh", flags, NULL)) != -1;) {
        if (flag == 'h')
            return fputs(help, stdout) < 0;
        if (flag != 's')
            return usage_error(&report_command, "unknown flag \"%s\"", argv[optind - 1]);
        writes = false;
    }
    if (argc - optind > 1)
        return usage_error(&report_command, "it takes one folder, and got %d", argc - optind);
    const char *folder = optind < argc ? argv[optind] : "tilerun-profile";
    if (!*folder)
        return usage_error(&report_command, "the folder's name is empty");
    const char *slash = strrchr(folder, '/');
    if (strcmp(slash ? slash + 1 : folder, "profile.bin") == 0)
        folder = dirname(argv[optind]);
    return writes ? report_folder(folder) : summarise_folder(folder);
}

const command report_command = {"report", "say where the time of a profiled run went", report};
