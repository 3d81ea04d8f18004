/* Goes through a folder's runs, and writes and lists the files of each. */
#include "report/report.h"

#include "profile/export_files.h"
#include "report/run.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct report_file {
    const char *name, *purpose;
    void (*put_all)(output *, const run *);
} report_file;

static const report_file page = {"report.html", "open it in a browser", put_page},
                         trace = {"trace.json", "open it in Perfetto", put_trace},
                         graph = {"graph.dot", "the task graph, for Graphviz", put_graph};

typedef struct job {
    const run *r;
    const char *folder;
    message why;
} job;

/* With no swimlane there is nothing to draw, and an earlier run's file must go. */
static bool write_file(job *j, const report_file *file) {
    if (j->r->header.level == 0) {
        unlink(path_in(j->folder, file->name).text);
        return true;
    }
    output *o = output_open(j->folder, file->name, &j->why);
    if (o)
        file->put_all(o, j->r);
    return o && output_close(o, &j->why);
}

static void *write_all_but_the_trace(void *state) {
    job *j = state;
    bool done = write_file(j, &page) && write_file(j, &graph);
    EACH(k, &j->r->ranks) { done = done && export_missing(&k->p, k->folder, &j->why); }
    return NULL;
}

/* The trace is as large as all the rest, which another thread writes meanwhile. */
static bool write_files(const run *r, const char *folder, message *why) {
    job mine = {.r = r, .folder = folder}, other = mine;
    pthread_t thread;
    const bool has_thread = pthread_create(&thread, NULL, write_all_but_the_trace, &other) == 0;
    write_file(&mine, &trace);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        write_all_but_the_trace(&other);
    *why = other.why.length ? other.why : mine.why;
    return why->length == 0;
}

static void list_file(const char *rank_folder, const char *name, const char *purpose) {
    char path[64];
    snprintf(path, sizeof path, "%s%s", rank_folder, name);
    printf("  %-28s%s\n", path, purpose);
}

static void list_files(const run *r, const char *folder) {
    const char *each_rank = strcmp(r->ranks.items->folder, folder) ? "rank*/" : "";
    printf("\nFiles in %s\n", folder);
    if (r->header.level) {
        list_file("", page.name, page.purpose);
        list_file("", trace.name, trace.purpose);
        list_file("", graph.name, graph.purpose);
        list_file(each_rank, RECORDS_FILE, "every record, for scripts");
    }
    if (r->header.counter_group)
        list_file(each_rank, COUNTERS_FILE, "counters for each kernel call");
    if (r->header.flags & PROFILE_DUMPS)
        list_file(each_rank, DUMP_FOLDER "/" MANIFEST_FILE, "arguments, for numpy.load");
}

static bool report_run(const char *folder, bool writes) {
    static run r;
    message why = {0};
    bool done = run_load(&r, folder, &why);
    if (done)
        print_summary(stdout, &r);
    fflush(stdout);
    if (done && writes && (done = write_files(&r, folder, &why)) == true)
        list_files(&r, folder);
    if (!done)
        fprintf(stderr, "tilerun report: %s\n", why.text);
    run_free(&r);
    return done;
}

bool has_profile(const char *folder) {
    return access(path_in(folder, PROFILE_FILE).text, F_OK) == 0 ||
           access(path_in(folder, "rank0/" PROFILE_FILE).text, F_OK) == 0;
}

static int report_runs(const char *folder, bool writes) {
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is then an error like a full disk */
    bool done = report_run(folder, writes);
    for (int number = 2;; number++) {
        char name[16];
        snprintf(name, sizeof name, "run%d", number);
        const file_path next = path_in(folder, name);
        if (!has_profile(next.text))
            break;
        printf("\nRun %d\n", number);
        done &= report_run(next.text, writes);
    }
    if (fflush(stdout) || ferror(stdout)) {
        fputs("tilerun report: cannot write the summary\n", stderr);
        done = false;
    }
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int report_folder(const char *folder) { return report_runs(folder, true); }
int summarise_folder(const char *folder) { return report_runs(folder, false); }
