/* dump/: a .npy file for each argument, streamed from profile.bin, and the manifest. */
#include "profile/export_files.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* The pieces of one argument at one stage. */
typedef struct argument {
    const dump_piece *first, *end;
    bool is_whole;
    char file[64];
} argument;

static argument argument_at(const profile *p, const dump_piece *first) {
    const dump_record *d = &first->record;
    argument a = {.first = first, .end = first, .is_whole = true};
    uint64_t bytes = 0;
    for (; a.end < p->dumps.items + p->dumps.count; a.end++) {
        const dump_record *next = &a.end->record;
        if (next->task != d->task || next->stage != d->stage || next->index != d->index)
            break;
        a.is_whole &= next->offset == bytes && next->dtype == d->dtype;
        bytes += next->bytes;
    }
    a.is_whole &= bytes == (uint64_t)dumped_bytes(d);
    snprintf(a.file, sizeof a.file, "task%" PRIu64 "_%s_arg%u.npy", d->task,
             d->stage == BEFORE_DISPATCH ? "before" : "after", d->index);
    return a;
}

static void put_shape(output *o, const dump_record *d, const char *after_last) {
    for (uint32_t i = 0; i < d->rank; i++)
        put_format(o, "%" PRId64 "%s", d->shape[i], i + 1 < d->rank ? "," : after_last);
}

/* Version 1.0 of NumPy's format. The header is padded to a size that any shape fits in. */
static void put_array_header(output *o, const dump_record *d) {
    enum { HEADER_BYTES = 192 };
    const tr_dtype stored = d->dtype == TR_BF16 ? TR_F32 : d->dtype;
    const char start[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)(HEADER_BYTES - 10), 0};
    put_bytes(o, start, sizeof start);
    put_format(o, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (", *tr_dtype_name(stored),
               (int)tr_dtype_size(stored));
    put_shape(o, d, ",");
    put(o, ")}");
    put_format(o, "%*s", (int)(o->buffer + HEADER_BYTES - o->at), "\n");
}

static void put_piece(output *o, const profile *p, const dump_piece *piece) {
    const size_t widening = piece->record.dtype == TR_BF16 ? 2 : 1;
    for (size_t done = 0, bytes; done < piece->record.bytes && !o->error; done += bytes) {
        bytes = MIN(piece->record.bytes - done, OUTPUT_BYTES / 2);
        char *to = output_room(o, widening * bytes);
        if (pread(fileno(p->file), to, bytes, piece->position + (off_t)done) != (ssize_t)bytes)
            o->error = EIO;
        for (size_t i = bytes; widening == 2 && i > 0; i -= 2) { /* a bf16 is an f32's top half */
            memmove(to + 2 * i - 2, to + i - 2, 2);
            memset(to + 2 * i - 4, 0, 2);
        }
        o->at += widening * bytes;
    }
}

static bool export_array(const profile *p, const char *folder, const argument *a, message *why) {
    output *o = output_open(folder, a->file, why);
    if (!o)
        return false;
    put_array_header(o, &a->first->record);
    for (const dump_piece *piece = a->first; piece < a->end; piece++)
        put_piece(o, p, piece);
    return output_close(o, why);
}

static void put_entry(output *o, const profile *p, const argument *a) {
    static const char *const roles[] = {
        [TR_ARG_IN] = "input",    [TR_ARG_OUT] = "output",   [TR_ARG_INOUT] = "inout",
        [TR_ARG_NODEP] = "nodep", [TR_ARG_I64] = "scalar",   [TR_ARG_F64] = "scalar",
        [TR_ARG_PTR] = "pointer", [TR_ARG_BYTES] = "struct", [TR_ARG_PARAM] = "scalar"};
    const dump_record *d = &a->first->record;
    const origin_record *origin = origin_of(p, d->task);
    put_format(o, "\n{\"task\":%" PRIu64 ",\"kernel\":", d->task);
    put_json_string(o, origin->kernel_count ? p->kernels.names.items[origin->kernels[0]] : "");
    put(o, ",\"site\":");
    put_json_string(o, text_of(p, origin->site));
    put_format(o, ",\"stage\":\"%s\",\"role\":\"%s\",\"index\":%u,\"dtype\":\"%s\",\"shape\":[",
               d->stage == BEFORE_DISPATCH ? "before_dispatch" : "after_completion", roles[d->role],
               d->index, tr_dtype_name(d->dtype));
    put_shape(o, d, "");
    if (a->is_whole)
        put_format(o, "],\"file\":\"%s\"}", a->file);
    else
        put(o, "],\"file\":null}");
}

static bool export_manifest(const profile *p, const char *folder, message *why) {
    output *o = output_open(folder, MANIFEST_FILE, why);
    if (!o)
        return false;
    put(o, "{");
    put_run_fields(o, p);
    put(o, "\"arguments\":[");
    for (size_t i = 0; i < p->dumps.count;) {
        const argument a = argument_at(p, &p->dumps.items[i]);
        put(o, i ? "," : "");
        put_entry(o, p, &a);
        i += (size_t)(a.end - a.first);
    }
    put(o, "]}\n");
    return output_close(o, why);
}

bool export_dump(const profile *p, const char *folder, bool replaces, message *why) {
    DIR *files = mkdir(folder, 0777) == 0 || errno == EEXIST ? opendir(folder) : NULL;
    if (!files) {
        message_add(why, "cannot write %s: %s", folder, strerror(errno));
        return false;
    }
    bool done = true;
    for (size_t i = 0; done && i < p->dumps.count;) {
        const argument a = argument_at(p, &p->dumps.items[i]);
        if (a.is_whole && (replaces || faccessat(dirfd(files), a.file, F_OK, 0)))
            done = export_array(p, folder, &a, why);
        i += (size_t)(a.end - a.first);
    }
    if (done && (replaces || faccessat(dirfd(files), MANIFEST_FILE, F_OK, 0)))
        done = export_manifest(p, folder, why);
    closedir(files);
    return done;
}
