#include "profile/folder.h"

#include "profile/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define EVERY_RANK (-1)

__attribute__((format(printf, 2, 3))) static bool make_path(char path[PATH_MAX], const char *format,
                                                            ...) {
    va_list args;
    va_start(args, format);
    bool fits = vsnprintf(path, PATH_MAX, format, args) < PATH_MAX;
    va_end(args);
    if (!fits)
        errno = ENAMETOOLONG;
    return fits;
}

static bool make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); /* whatever fails here fails again below */
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

/* ---- Clearing ---- */

static DIR *open_folder(DIR *parent, const char *name) {
    int file = openat(dirfd(parent), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (file >= 0 && !folder)
        close(file);
    return folder;
}

static void close_and_remove_if_empty(DIR *folder, DIR *parent, const char *name) {
    closedir(folder);
    unlinkat(dirfd(parent), name, AT_REMOVEDIR);
}

static void remove_files(DIR *folder, const char *const *names) {
    for (; *names; names++)
        unlinkat(dirfd(folder), *names, 0);
}

/* Whatever else the user keeps in dump/ stays. */
static void remove_exports(DIR *folder) {
    remove_files(folder, (const char *[]){RECORDS_FILE, COUNTERS_FILE, NULL});
    DIR *dump = open_folder(folder, DUMP_FOLDER);
    if (!dump)
        return;
    for (const struct dirent *entry; (entry = readdir(dump));)
        if (fnmatch("task*_arg*.npy", entry->d_name, 0) == 0)
            unlinkat(dirfd(dump), entry->d_name, 0);
    unlinkat(dirfd(dump), MANIFEST_FILE, 0);
    close_and_remove_if_empty(dump, folder, DUMP_FOLDER);
}

void folder_remove_exports(const char *folder) {
    DIR *files = opendir(folder);
    if (files) {
        remove_exports(files);
        closedir(files);
    }
}

/* Returns whether there was one. Its writer holds a lock on it. */
static bool remove_profile(DIR *folder) {
    int file = openat(dirfd(folder), PROFILE_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    char magic[sizeof PROFILE_MAGIC] = PROFILE_MAGIC; /* as an empty file leaves it */
    bool is_old = flock(file, LOCK_EX | LOCK_NB) == 0 && read(file, magic, sizeof magic - 1) >= 0 &&
                  strcmp(magic, PROFILE_MAGIC) == 0;
    if (is_old) {
        remove_exports(folder);
        unlinkat(dirfd(folder), PROFILE_FILE, 0);
    }
    close(file);
    return is_old;
}

static int number_after(const char *name, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(name, prefix, length) != 0 || !name[length] ||
        name[length + strspn(name + length, "0123456789")])
        return -1;
    return (int)strtol(name + length, NULL, 10);
}

/* Ranks may be processes that start at once, so each clears only what it would write itself, and
 * rank 0 also what none of them would. */
static bool clear_run(DIR *run, int rank, int rank_count, bool holds_later_runs) {
    bool had_profile = rank <= 0 && remove_profile(run);
    for (const struct dirent *entry; (entry = readdir(run));) {
        int owner = number_after(entry->d_name, "rank");
        bool is_mine =
            owner >= 0 && (rank == EVERY_RANK || rank == (owner < rank_count ? owner : 0));
        bool is_run = holds_later_runs && number_after(entry->d_name, "run") >= 0;
        DIR *inner = is_mine || is_run ? open_folder(run, entry->d_name) : NULL;
        if (!inner)
            continue;
        bool was_cleared =
            is_run ? clear_run(inner, rank, rank_count, false) : remove_profile(inner);
        had_profile |= was_cleared && !is_run;
        if (was_cleared)
            close_and_remove_if_empty(inner, run, entry->d_name);
        else
            closedir(inner);
    }
    if (had_profile)
        remove_files(run, (const char *[]){"trace.json", "graph.dot", "report.html", NULL});
    return had_profile;
}

static void clear(const char *output, int rank, int rank_count) {
    DIR *folder = opendir(output);
    if (folder) {
        clear_run(folder, rank, rank_count, true);
        closedir(folder);
    }
}

void folder_clear(const char *output) { clear(output, EVERY_RANK, 0); }

/* ---- Claiming ---- */

typedef struct used_folder {
    struct used_folder *next;
    int last_run; /* from 1. The other ranks of a process follow rank 0 there */
    char path[];
} used_folder;

/* Returns NULL if there is no memory. */
static used_folder *find_used(const char *output) {
    static used_folder *used; /* guarded by the lock in folder_claim() */
    for (used_folder *u = used; u; u = u->next)
        if (strcmp(u->path, output) == 0)
            return u;
    size_t size = strlen(output) + 1;
    used_folder *added = malloc(sizeof *added + size);
    if (!added)
        return NULL;
    *added = (used_folder){.next = used};
    memcpy(added->path, output, size);
    return used = added;
}

/* With a buffer, a fork that calls exit() would write what it holds a second time. */
static FILE *open_unbuffered(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (file)
        setvbuf(file, NULL, _IONBF, 0);
    return file;
}

static FILE *create_in_run(const char *run, int rank, int rank_count, char folder[PATH_MAX]) {
    char alone[PATH_MAX], ranked[PATH_MAX];
    if (!make_path(alone, "%s/" PROFILE_FILE, run) ||
        !make_path(ranked, "%s/rank%d/" PROFILE_FILE, run, rank) ||
        !(rank_count > 1 ? make_path(folder, "%s/rank%d", run, rank)
                         : make_path(folder, "%s", run)))
        return NULL;
    if (access(rank_count > 1 ? alone : ranked, F_OK) == 0) {
        errno = EEXIST;
        return NULL;
    }
    FILE *file =
        make_folders(folder) ? open_unbuffered(rank_count > 1 ? ranked : alone, "wxe") : NULL;
    if (file)
        flock(fileno(file), LOCK_EX);
    return file;
}

static FILE *create_in_next_run(used_folder *output, rank_place place, char folder[PATH_MAX]) {
    if (output->last_run == 0 && !getenv(KEEP_OUTPUT_VARIABLE))
        clear(output->path, place.has_all_ranks ? EVERY_RANK : place.rank, place.rank_count);
    for (output->last_run += output->last_run == 0;; output->last_run++) {
        char run[PATH_MAX];
        if (output->last_run > 1 && !make_path(run, "%s/run%d", output->path, output->last_run))
            return NULL;
        FILE *file = create_in_run(output->last_run > 1 ? run : output->path, place.rank,
                                   place.rank_count, folder);
        if (file || errno != EEXIST)
            return file;
    }
}

FILE *folder_claim(const char *output, rank_place place, char folder[PATH_MAX]) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char absolute[PATH_MAX];
    if (!make_path(folder, "%s", output) || !make_folders(folder) || !realpath(output, absolute))
        return NULL;
    int turn = open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0)
        return NULL;
    pthread_mutex_lock(&lock);
    flock(turn, LOCK_EX); /* other processes take their turns too */
    used_folder *used = find_used(absolute);
    FILE *file = used ? create_in_next_run(used, place, folder) : NULL;
    int error = used ? errno : ENOMEM;
    flock(turn, LOCK_UN);
    close(turn);
    pthread_mutex_unlock(&lock);
    errno = error;
    return file;
}

FILE *folder_temporary_file(const char *folder) {
    char path[PATH_MAX];
    FILE *file =
        make_path(path, "%s/" PROFILE_FILE ".log", folder) ? open_unbuffered(path, "w+e") : NULL;
    if (file)
        unlink(path);
    return file;
}
