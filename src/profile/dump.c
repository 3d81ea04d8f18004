/* Copies of arguments, in pieces that fit a buffer. */
#include "profile/profile.h"
#include "tensor/view.h"

#define PIECE_BYTES (DUMP_BUFFER_BYTES / 4)

/* Whether the name lies whole between commas or the list's ends. It may hold commas itself. */
bool dump_wants(const profile *p, const char *kernel) {
    const char *list = p->dumped_kernels;
    size_t length = strlen(kernel);
    if (strcmp(list, "*") == 0)
        return true;
    for (const char *item = list; item; item = strchr(item, ',')) {
        item += strspn(item, ", ");
        if (strncmp(item, kernel, length) == 0 &&
            strchr(",", item[length + strspn(item + length, " ")]))
            return true;
    }
    return false;
}

static void write_pieces(record_pool *pool, dump_record *piece, tr_tensor view) {
    piece->bytes = (uint64_t)(tr_element_count(&view) * tr_dtype_size(view.dtype));
    if (piece->bytes > PIECE_BYTES) {
        int outer = 0;
        while (view.shape[outer] == 1)
            outer++;
        write_pieces(pool, piece, tr_slice(view, outer, 0, view.shape[outer] / 2));
        write_pieces(pool, piece, tr_slice(view, outer, view.shape[outer] / 2, view.shape[outer]));
        return;
    }
    size_t padded = round_up(piece->bytes, alignof(dump_record));
    dump_record *to = pool_place_bytes(pool, sizeof *to + padded);
    if (to) {
        *to = *piece;
        view_gather(&view, to + 1);
        memset((char *)(to + 1) + piece->bytes, 0, padded - piece->bytes);
        pool_commit(pool, to, sizeof *to + padded);
    }
    piece->offset += piece->bytes;
}

void dump_argument(profile *p, uint64_t task, dump_stage stage, int index, tr_arg_kind role,
                   const tr_tensor *view) {
    dump_record piece = {.task = task,
                         .stage = (uint8_t)stage,
                         .index = (uint8_t)index,
                         .role = (uint8_t)role,
                         .dtype = (uint8_t)view->dtype,
                         .rank = (uint32_t)view->rank};
    memcpy(piece.shape, view->shape, (size_t)view->rank * sizeof *piece.shape);
    pthread_mutex_lock(&p->dump_lock);
    write_pieces(&p->dump, &piece, *view);
    pthread_mutex_unlock(&p->dump_lock);
}
