/* A vector kernel that orders its own pipes, and what a second slot gains. */
#include "double_buffered/compare.h"
#include "double_buffered/vector.h"

enum { TASKS = 8, ROWS = 2045 };

static double run(tr_runtime *rt, sync_style style) {
    const tr_shape shape = TR_SHAPE(TASKS, ROWS, VECTOR_COLS);
    const tr_tensor a = random_tensor(rt, TR_F32, shape, 1),
                    b = random_tensor(rt, TR_F32, shape, 1);
    const tr_tensor out = random_tensor(rt, TR_F32, shape, 0);
    for (int i = 0; i < TASKS; i++) {
        const tr_tensor out_i = tr_select(out, 0, i), a_i = tr_select(a, 0, i);
        const tr_tensor b_i = tr_select(b, 0, i);
        tr_submit(
            rt, &(tr_task){.kernel = KERNEL(polynomial, TR_VECTOR, style),
                           TR_ARGS(tr_i64(style.slots), tr_out(&out_i), tr_in(&a_i), tr_in(&b_i))});
    }
    check(rt, tr_wait(rt));

    double error = 0;
    for (int64_t i = 0, count = tr_element_count(&out); i < count; i++) {
        const double both = value_at(&a, i) + value_at(&b, i);
        error = worse(error, fabs(value_at(&out, i) - (both + 1) * (both + 2)));
    }
    return error;
}

int main(void) {
    printf("(a + b + 1) (a + b + 2): %d tasks of %dx%d f32\n", TASKS, ROWS, VECTOR_COLS);
    return compare_styles(run, 1e-5);
}
