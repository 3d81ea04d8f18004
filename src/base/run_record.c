#include "base/run_record.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The command seals its file against shrinking, which no ordinary file that the variable might
 * name by mistake can be. */
static int open_file(int flags) {
    const char *path = secure_getenv(RUN_RECORD_VARIABLE);
    int file = path ? open(path, flags | O_CLOEXEC) : -1;
    if (file < 0 || fcntl(file, F_GET_SEALS) == F_SEAL_SHRINK)
        return file;
    close(file);
    return -1;
}

run_record *run_record_open(void) {
    int file = open_file(O_RDWR);
    if (file < 0)
        return NULL;
    run_record *r = mmap(NULL, sizeof *r, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (r == MAP_FAILED)
        return NULL;
    r->was_opened = true;
    return r;
}

static void copy_text(char *to, size_t size, const char *from) {
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

void run_record_enter(run_record *r, const char *kernel, const char *site, const char *core,
                      uint64_t seed) {
    copy_text(r->kernel, sizeof r->kernel, kernel);
    copy_text(r->site, sizeof r->site, site);
    copy_text(r->core, sizeof r->core, core);
    r->seed = seed;
    r->in_kernel = true;
}

void run_record_update(run_record *r, const char *summary) {
    copy_text(r->summary, sizeof r->summary, summary);
}

void run_record_close(run_record *r, const char *summary, bool lost_an_error) {
    r->summary[0] = '\0';
    r->lost_an_error |= lost_an_error;
    munmap(r, sizeof *r);
    int file = open_file(O_WRONLY | O_APPEND);
    if (file < 0)
        return;
    dprintf(file, "%s", summary);
    close(file);
}
