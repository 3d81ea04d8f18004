#include "comm/collectives/elements.h"

#include "base/copy.h"
#include "base/vector.h"

#include <string.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* Work goes through buffers of this size, a few of which fit the first cache. */
enum { CHUNK_BYTES = 8192 };
/* Streamed results go in shorter chunks, so that reads and writes of memory overlap. */
enum { STREAMED_CHUNK_BYTES = 1024 };

typedef struct chunk {
    alignas(64) char bytes[CHUNK_BYTES];
} chunk;

stretch stretch_share(int64_t total, int64_t unit, int index, int count) {
    if (count == 1)
        return (stretch){0, total};
    const int64_t units = count_of(total, unit), each = units / count, larger = units % count;
    const int64_t first = MIN((index * each + MIN(index, larger)) * unit, total);
    return (stretch){first, MIN((each + (index < larger)) * unit, total - first)};
}

elements elements_of(const tr_tensor *t) {
    int64_t inner = 1;
    for (int d = t->rank - 1; d >= 0 && inner > 0; inner *= t->shape[d--])
        if (t->shape[d] > 1 && t->stride[d] != inner)
            return (elements){.view = t};
    return (elements){.dense = t->data};
}

static matrix row_at(char *data, tr_dtype dtype, int64_t count) {
    return (matrix){data, 1, count, count, 1, dtype};
}

static char *dense_start(elements e, tr_dtype dtype) {
    return e.dense + e.first * tr_dtype_size(dtype);
}

matrix elements_piece(elements e, tr_dtype dtype, int64_t most) {
    const tr_tensor *t = e.view;
    if (!t)
        return row_at(dense_start(e, dtype), dtype, most);
    const int last = t->rank - 1;
    int64_t index[TR_MAX_RANK] = {0}, offset = 0;
    for (int64_t d = last, rest = e.first; d >= 0; rest /= t->shape[d--]) {
        index[d] = rest % t->shape[d];
        offset += index[d] * t->stride[d];
    }
    matrix m = row_at((char *)t->data + offset * tr_dtype_size(dtype), dtype,
                      MIN(t->shape[last] - index[last], most));
    m.col_stride = t->stride[last];
    if (last > 0 && m.cols == t->shape[last]) {
        m.rows = MIN(t->shape[last - 1] - index[last - 1], most / m.cols);
        m.row_stride = t->stride[last - 1];
    }
    return m;
}

bool elements_coincide(elements a, elements b, tr_dtype dtype, int64_t count) {
    for (int64_t done = 0, run; done < count; done += run) {
        const matrix x = elements_piece(elements_from(a, done), dtype, count - done);
        const matrix y = elements_piece(elements_from(b, done), dtype, count - done);
        run = MIN(x.cols, y.cols);
        if (x.data != y.data || (run > 1 && x.col_stride != y.col_stride))
            return false;
    }
    return true;
}

/* ---- Copies. The tile math that is used here needs no workspace. ---- */

static void copy_matrix(const arithmetic *how, matrix to, matrix from) {
    how->math[TR_TMOV]((const matrix[]){to, from}, NULL);
}

static void copy_pieces(const arithmetic *how, elements e, char *dense, int64_t count,
                        bool to_dense) {
    for (int64_t done = 0; done < count;) {
        const matrix piece = elements_piece(elements_from(e, done), how->dtype, count - done);
        matrix packed = row_at(dense + done * tr_dtype_size(how->dtype), how->dtype, piece.cols);
        packed.rows = piece.rows;
        copy_matrix(how, to_dense ? packed : piece, to_dense ? piece : packed);
        done += piece.rows * piece.cols;
    }
}

static __attribute__((noinline)) void copy_between_views(const arithmetic *how, elements to,
                                                         elements from, int64_t count) {
    chunk buffer;
    const int64_t step = elements_in(CHUNK_BYTES, how->dtype);
    for (int64_t done = 0; done < count; done += step) {
        copy_pieces(how, elements_from(from, done), buffer.bytes, MIN(step, count - done), true);
        copy_pieces(how, elements_from(to, done), buffer.bytes, MIN(step, count - done), false);
    }
}

void elements_copy(const arithmetic *how, elements to, elements from, int64_t count) {
    const tr_dtype dtype = how->dtype;
    if (count == 0)
        return;
    if (to.view && from.view)
        copy_between_views(how, to, from, count);
    else if (to.view)
        copy_pieces(how, to, dense_start(from, dtype), count, false);
    else if (from.view)
        copy_pieces(how, from, dense_start(to, dtype), count, true);
    else if (dense_start(to, dtype) != dense_start(from, dtype))
        copy_long_run(dense_start(to, dtype), dense_start(from, dtype),
                      (size_t)(count * tr_dtype_size(dtype)));
}

/* Stores that skip the caches need not read what they overwrite. end_streaming() must follow. */
static void stream(char *to, const char *from, size_t bytes) {
    size_t done = 0;
#ifdef __x86_64__
    if ((done = MIN(-(uintptr_t)to % sizeof(__m128i), bytes)) > 0)
        memcpy(to, from, done);
#pragma GCC unroll 4
    for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + done), _mm_loadu_si128((const __m128i *)(from + done)));
#endif
    if (done < bytes)
        memcpy(to + done, from + done, bytes - done);
}

/* A release store alone does not order them. */
static void end_streaming(const arithmetic *how) {
#ifdef __x86_64__
    if (how->streams)
        _mm_sfence();
#else
    (void)how;
#endif
}

static void copy_or_stream(const arithmetic *how, elements to, elements from, int64_t count) {
    if (how->streams && !to.view && !from.view && count > 0)
        stream(dense_start(to, how->dtype), dense_start(from, how->dtype),
               (size_t)(count * tr_dtype_size(how->dtype)));
    else
        elements_copy(how, to, from, count);
}

void elements_deliver(const arithmetic *how, elements to, elements from, int64_t count) {
    copy_or_stream(how, to, from, count);
    end_streaming(how);
}

void elements_swap(const arithmetic *how, elements a_out, elements a_in, elements b_out,
                   elements b_in, int64_t count) {
    chunk buffer;
    const elements aside = {.dense = buffer.bytes};
    const int64_t step = elements_in(CHUNK_BYTES, how->dtype);
    for (int64_t done = 0; done < count; done += step) {
        const int64_t now = MIN(step, count - done);
        elements_copy(how, aside, elements_from(a_in, done), now);
        elements_copy(how, elements_from(a_out, done), elements_from(b_in, done), now);
        elements_copy(how, elements_from(b_out, done), aside, now);
    }
}

/* ---- Reductions ---- */

/* For the dtypes that the tile math does not all have. Sums wrap round in the `summed` type. */
/* NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression): types, and a test for NaN */
#define DEFINE_COMBINE(name, type, summed)                                                         \
    INLINE void name##_lanes(tr_reduction reduction, char *to, const char *a, const char *b,       \
                             size_t bytes) {                                                       \
        typedef type lanes __attribute__((vector_size(16)));                                       \
        typedef summed sums __attribute__((vector_size(16)));                                      \
        lanes x = {0}, y = {0};                                                                    \
        memcpy(&x, a, bytes);                                                                      \
        memcpy(&y, b, bytes);                                                                      \
        const __typeof__(x > y) keeps_x = (reduction == TR_MAX ? x > y : x < y) | (x != x);        \
        x = reduction == TR_SUM                                                                    \
                ? (lanes)((sums)x + (sums)y)                                                       \
                : (lanes)((keeps_x & (__typeof__(x > y))x) | (~keeps_x & (__typeof__(x > y))y));   \
        memcpy(to, &x, bytes);                                                                     \
    }                                                                                              \
    static void name(tr_reduction reduction, char *to, const char *a, const char *b,               \
                     size_t bytes) {                                                               \
        size_t at = 0;                                                                             \
        for (; reduction == TR_SUM && at + 16 <= bytes; at += 16)                                  \
            name##_lanes(TR_SUM, to + at, a + at, b + at, 16);                                     \
        for (; at + 16 <= bytes; at += 16)                                                         \
            name##_lanes(reduction, to + at, a + at, b + at, 16);                                  \
        for (; at < bytes; at += sizeof(type))                                                     \
            name##_lanes(reduction, to + at, a + at, b + at, sizeof(type));                        \
    }
DEFINE_COMBINE(combine_f64, double, double)
DEFINE_COMBINE(combine_i8, int8_t, uint8_t)
DEFINE_COMBINE(combine_i16, int16_t, uint16_t)
DEFINE_COMBINE(combine_i32, int32_t, uint32_t)
DEFINE_COMBINE(combine_i64, int64_t, uint64_t)
DEFINE_COMBINE(combine_u8, uint8_t, uint8_t)
DEFINE_COMBINE(combine_u16, uint16_t, uint16_t)
DEFINE_COMBINE(combine_u32, uint32_t, uint32_t)
DEFINE_COMBINE(combine_u64, uint64_t, uint64_t)
/* NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression) */

static matrix row_of(const arithmetic *how, const elements *dense, stretch part) {
    return row_at(dense->dense + (dense->first + part.first) * tr_dtype_size(how->dtype),
                  how->dtype, part.count);
}

/* The result, and two sources. */
static void combine(const arithmetic *how, const matrix *rows) {
    static void (*const own[])(tr_reduction, char *, const char *, const char *, size_t) = {
        [TR_F64] = combine_f64, [TR_I8] = combine_i8,   [TR_I16] = combine_i16,
        [TR_I32] = combine_i32, [TR_I64] = combine_i64, [TR_U8] = combine_u8,
        [TR_U16] = combine_u16, [TR_U32] = combine_u32, [TR_U64] = combine_u64};
    static const tr_opcode opcodes[] = {[TR_SUM] = TR_TADD, [TR_MAX] = TR_TMAX, [TR_MIN] = TR_TMIN};
    if (own[rows->dtype])
        own[rows->dtype](how->reduction, rows[0].data, rows[1].data, rows[2].data,
                         (size_t)(rows->cols * tr_dtype_size(rows->dtype)));
    else
        how->math[opcodes[how->reduction]](rows, NULL);
}

/* A source's part as one row of `dtype`, in `buffer` unless it is that already. */
static matrix operand(const arithmetic *how, elements source, stretch part, tr_dtype dtype,
                      chunk *buffer, chunk *spare) {
    source = elements_from(source, part.first);
    if (source.view) {
        const elements packed = {.dense = dtype == how->dtype ? buffer->bytes : spare->bytes};
        elements_copy(how, packed, source, part.count);
        source = packed;
    }
    const matrix row = row_at(dense_start(source, how->dtype), how->dtype, part.count);
    if (dtype == how->dtype)
        return row;
    const matrix widened = row_at(buffer->bytes, dtype, part.count);
    copy_matrix(how, widened, row);
    return widened;
}

static __attribute__((noinline)) void reduce_in_chunks(const arithmetic *how,
                                                       const elements *targets, int target_count,
                                                       const elements *sources, int source_count,
                                                       stretch part) {
    /* The tile math adds two halves in f32 by itself. */
    const bool widens = (how->dtype == TR_F16 || how->dtype == TR_BF16) && source_count > 2;
    const tr_dtype wide = widens ? TR_F32 : how->dtype;
    const int64_t step = elements_in(how->streams ? STREAMED_CHUNK_BYTES : CHUNK_BYTES, wide);
    const bool is_buffered = targets->view || how->streams;
    chunk total, next, spare;
    for (int64_t done = 0; done < part.count; done += step) {
        const stretch now = {part.first + done, MIN(step, part.count - done)};
        const elements first_target = elements_from(targets[0], now.first);
        /* Nothing is written to a target before the last source has been read. */
        char *result = is_buffered ? spare.bytes : dense_start(first_target, how->dtype);
        matrix so_far = operand(how, sources[0], now, wide, &total, &spare);
        for (int i = 1; i < source_count; i++) {
            const bool is_last = i == source_count - 1 && !widens;
            const matrix to = row_at(is_last ? result : total.bytes, wide, now.count);
            combine(how, (const matrix[]){to, so_far,
                                          operand(how, sources[i], now, wide, &next, &spare)});
            so_far = to;
        }
        if (so_far.data != result)
            copy_matrix(how, row_at(result, how->dtype, now.count), so_far);
        for (int i = is_buffered ? 0 : 1; i < target_count; i++)
            copy_or_stream(how, elements_from(targets[i], now.first), (elements){.dense = result},
                           now.count);
    }
    end_streaming(how);
}

void elements_reduce(const arithmetic *how, const elements *targets, int target_count,
                     const elements *sources, int source_count, stretch part) {
    if (source_count != 2 || target_count != 1 || how->streams || targets->view ||
        sources[0].view || sources[1].view) {
        reduce_in_chunks(how, targets, target_count, sources, source_count, part);
    } else if (part.count > 0) {
        combine(how, (const matrix[]){row_of(how, targets, part), row_of(how, &sources[0], part),
                                      row_of(how, &sources[1], part)});
    }
}
