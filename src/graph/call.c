#include "graph/call.h"

#include "base/tuning.h"
#include "tensor/dtype.h"

const call call_without_kernel = {.site = "", .blocks = 1, .units = sizeof(call) / CALL_ALIGNMENT};

const char *kind_name(tr_arg_kind kind) {
    static const char *const names[] = {"no argument", "tr_in",  "tr_out", "tr_inout",  "tr_nodep",
                                        "tr_i64",      "tr_f64", "tr_ptr", "tr_struct", "tr_param"};
    return names[(unsigned)kind <= TR_ARG_PARAM ? kind : 0];
}

bool args_overlap(const call_arg *a, const call_arg *b) {
    const layout *of_a = arg_layout(a), *of_b = arg_layout(b);
    int64_t distance = (int64_t)((uintptr_t)b->as.ptr - (uintptr_t)a->as.ptr);
    return footprints_overlap(&of_a->footprint, &of_b->footprint,
                              distance + of_b->low_offset - of_a->low_offset);
}

bool compare_is_valid(tr_compare compare) { return (unsigned)compare <= TR_LE; }

const char *compare_symbol(tr_compare compare) {
    static const char *const symbols[] = {"==", "!=", ">", ">=", "<", "<="};
    return symbols[compare];
}

OFF_PATH bool call_predicate_holds(const call *c) {
    const call_arg *element = &c->args[c->arg_count], *value = element + 1;
    tr_compare compare = arg_compare(value);
    long double actual = element_value(arg_layout(element)->view.dtype, element->as.ptr);
    return COMPARE(actual, compare, (long double)value->as.i64);
}
