#include "ops/common.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

tr_status refuse_call(const op_call *op, const char *format, ...) {
    char cause[400];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    return tr_refuse(op->rt, TR_ERR_ARGUMENT, "%s at %s: %s", op->name, op->site ? op->site : "?",
                     cause);
}

typedef struct shape_text {
    char text[TR_MAX_RANK * 24];
} shape_text;

static shape_text describe(int rank, const int64_t *sizes) {
    shape_text s = {""};
    for (int d = 0, length = 0; d < rank; d++) {
        const size_t room = sizeof s.text - (size_t)length;
        const char *comma = d ? ", " : "";
        length += sizes[d] == ANY_SIZE
                      ? snprintf(s.text + length, room, "%sany", comma)
                      : snprintf(s.text + length, room, "%s%" PRId64, comma, sizes[d]);
    }
    return s;
}

tr_status check_tensor(const op_call *op, const char *name, const tr_tensor *t, element_kind kind,
                       tr_shape shape) {
    char why[200];
    if (!t)
        return refuse_call(op, "%s is NULL", name);
    if (!tr_valid(t, why, sizeof why))
        return refuse_call(op, "%s is an invalid view: %s", name, why);

    static const struct {
        unsigned dtypes;
        const char *names;
    } kinds[] = {[FLOATS] = {1U << TR_F32 | 1U << TR_F16 | 1U << TR_BF16, "f32, f16 or bf16"},
                 [ONLY_F32] = {1U << TR_F32, "f32"},
                 [INDICES] = {1U << TR_I32 | 1U << TR_I64, "i32 or i64"}};
    if (!(kinds[kind].dtypes >> t->dtype & 1))
        return refuse_call(op, "%s is %s, but must be %s", name, tr_dtype_name(t->dtype),
                           kinds[kind].names);

    bool fits = t->rank == shape.rank;
    for (int d = 0; fits && d < shape.rank; d++)
        fits = shape.dim[d] == ANY_SIZE || shape.dim[d] == t->shape[d];
    if (!fits)
        return refuse_call(op, "%s has shape [%s], but must have [%s]", name,
                           describe(t->rank, t->shape).text, describe(shape.rank, shape.dim).text);
    return TR_OK;
}

tr_status spoil_if_failed(const op_call *op, tr_status status, const tr_tensor *output) {
    /* A task that is refused counts as failed, and its error comes second to the op's own. */
    if (status != TR_OK)
        submit_task(op, &(tr_task){TR_ARGS(tr_out(output), tr_in(NULL))});
    return status;
}

tr_status check_output(const op_call *op, const char *name, const tr_tensor *output,
                       const char *input_name, const tr_tensor *input) {
    for (int d = 0; d < output->rank; d++)
        if (output->stride[d] == 0 && output->shape[d] > 1 && tr_element_count(output) > 0)
            return refuse_call(op, "%s is written, but has a stride of 0", name);
    if (tr_overlap(output, input))
        return refuse_call(op, "%s overlaps %s", name, input_name);
    return TR_OK;
}

tr_status check_epsilon(const op_call *op, double epsilon) {
    return isfinite(epsilon) && epsilon >= 0 ? TR_OK : refuse_call(op, "epsilon is %g", epsilon);
}

int blocks_for(const op_call *op, int64_t count, int64_t least) {
    return (int)larger(1, smaller(count / larger(least, 1), tr_get_stats(op->rt).threads));
}
