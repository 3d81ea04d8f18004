#include "tile/check/access.h"

#include "tile/buffers.h"
#include "tile/remote.h"

#include <inttypes.h>

int accesses_of(const issued *instruction, bool with_global, pipe_access accesses[MAX_TOUCHES]) {
    int count = 0;
    for (int i = 0; i < instruction->touch_count; i++) {
        const touch *t = &instruction->touches[i];
        if (t->place == PLACE_GLOBAL && !with_global)
            continue;
        const patch bytes = patch_of(t);
        pipe_access *a = accesses;
        while (a < accesses + count && (a->place != t->place || patch_compare(&a->bytes, &bytes)))
            a++;
        if (a == accesses + count)
            accesses[count++] = (pipe_access){.bytes = bytes,
                                              .name = instruction->name,
                                              .site = instruction->site,
                                              .place = (uint8_t)t->place,
                                              .pipe = (uint8_t)instruction->pipe,
                                              .kind = ACCESS_READ};
        if (instruction->chunk) {
            a->chunk = instruction->chunk->number;
            a->chunks = instruction->chunk->count;
            a->is_put = instruction->chunk->is_put;
        }
        a->reads |= t->reads;
        if (t->writes)
            a->kind = t->is_atomic ? ACCESS_ADD : ACCESS_WRITE;
    }
    return count;
}

static int64_t lowest_byte(const call_arg *arg) {
    return (int64_t)(uintptr_t)arg->as.ptr + arg_layout(arg)->low_offset;
}

int argument_holding(const tr_ctx *k, int64_t address, unsigned kinds) {
    for (int i = 0; i < k->call->arg_count; i++) {
        const call_arg *arg = &k->call->args[i];
        if (kind_is_tensor(arg_kind(arg)) && kinds >> arg_kind(arg) & 1 &&
            address >= lowest_byte(arg) &&
            address - lowest_byte(arg) < arg_layout(arg)->footprint.span)
            return i;
    }
    return -1;
}

void access_describe_bytes(message *m, const tr_ctx *k, int place, address_range bytes) {
    int64_t origin = 0;
    if (place == PLACE_GLOBAL) {
        if (remote.describe(runtime_of(k), (byte_range){bytes.start, bytes.end}, m))
            return;
        const int index = argument_holding(k, bytes.start, ~0U);
        if (index < 0) {
            message_add(m, "%" PRId64 " bytes of global memory", bytes.end - bytes.start);
            return;
        }
        origin = lowest_byte(&k->call->args[index]);
        message_add(m, "argument %d", index);
    } else {
        message_add(m, "%s", buffer_name((tr_buffer)place));
    }
    message_add(m, " bytes %" PRId64 "..%" PRId64, bytes.start - origin, bytes.end - 1 - origin);
}

void access_describe(message *m, const tr_ctx *k, const pipe_access *a) {
    static const char *const verbs[] = {"reads", "writes", "adds to"};
    message_add(m, "%s  %s, ", a->site, a->name);
    if (a->chunks)
        message_add(m, "chunk %" PRIu32 " of %" PRIu32 ", ", a->chunk, a->chunks);
    message_add(m, "pipe %s, ", pipe_label(a->pipe));
    if (!a->is_put || a->place != PLACE_GLOBAL || a->kind == ACCESS_READ) /* or its name says it */
        message_add(m, "%s ", a->kind == ACCESS_WRITE && a->reads ? "updates" : verbs[a->kind]);
    access_describe_bytes(m, k, a->place, (address_range){a->bytes.start, a->bytes.end});
    if (!patch_is_contiguous(&a->bytes))
        message_add(m, " (%" PRId64 " runs of %" PRId64 ")", patch_run_count(&a->bytes),
                    a->bytes.run);
}
