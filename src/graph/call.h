/* A kernel with its arguments, packed into one relocatable block for a worker to run. */
#ifndef TILERUN_GRAPH_CALL_H
#define TILERUN_GRAPH_CALL_H

#include "graph/layout.h"

#include <tilerun/tilerun.h>

#define CALL_ALIGNMENT 16
#define ARG_KIND_MASK ((uintptr_t)alignof(layout) - 1)

typedef struct call_arg {
    union {
        void *ptr;
        int64_t i64;
        double f64;
        struct {
            uint32_t offset, size; /* the offset is from the call */
        } bytes;
    } as;
    /* A tr_arg_kind in the low bits. Above it, a tensor's layout or a predicate's tr_compare. */
    uintptr_t tag;
} call_arg;

enum {
    CALL_ON_CUBE = TR_CUBE,
    CALL_SYNC_START = 2,
    CALL_HAS_PREDICATE = 4, /* two more args follow the others: its element and its value */
    CALL_CHAINED = 8,       /* another call follows in memory, as part of the same task */
    CALL_MANUAL_SYNC = 16,
    CALL_EARLY_DISPATCH = 32,
    CALL_MIX = 64, /* see mix.h */
    CALL_AFTER_FAILURE = 128,
};

typedef struct call {
    alignas(CALL_ALIGNMENT) void (*fn)(tr_ctx *); /* NULL for a task with no kernel */
    const char *name, *site;
    int32_t blocks;
    uint16_t units; /* its size, in units of CALL_ALIGNMENT */
    uint8_t arg_count;
    uint8_t flags;
    call_arg args[]; /* and after them, the bytes of struct arguments */
} call;

_Static_assert(sizeof(call) == 32 && sizeof(call_arg) == CALL_ALIGNMENT, "calls stay compact");
_Static_assert(TR_ARG_PARAM <= ARG_KIND_MASK, "a kind fits below a layout's address");

extern const call call_without_kernel;

static inline bool kind_is_tensor(tr_arg_kind kind) {
    return kind >= TR_ARG_IN && kind <= TR_ARG_NODEP;
}
static inline bool kind_writes(tr_arg_kind kind) {
    return kind == TR_ARG_OUT || kind == TR_ARG_INOUT;
}
const char *kind_name(tr_arg_kind kind);

static inline tr_arg_kind arg_kind(const call_arg *arg) {
    return (tr_arg_kind)(arg->tag & ARG_KIND_MASK);
}
static inline const layout *arg_layout(const call_arg *arg) {
    return (const layout *)(arg->tag & ~ARG_KIND_MASK); /* NOLINT(performance-no-int-to-ptr) */
}
static inline call_arg tensor_arg(tr_arg_kind kind, void *data, const layout *l) {
    return (call_arg){.as.ptr = data, .tag = (uintptr_t)l | kind};
}

bool args_overlap(const call_arg *a, const call_arg *b);

static inline call_arg predicate_value_arg(tr_compare compare, int64_t value) {
    return (call_arg){.as.i64 = value, .tag = compare * (ARG_KIND_MASK + 1) | TR_ARG_I64};
}

static inline tr_compare arg_compare(const call_arg *arg) {
    return (tr_compare)(arg->tag / (ARG_KIND_MASK + 1));
}

/* With the predicate's element, which is an input like any other. */
static inline int call_tensor_slots(const call *c) {
    return c->arg_count + !!(c->flags & CALL_HAS_PREDICATE);
}
static inline size_t call_bytes(const call *c) { return (size_t)c->units * CALL_ALIGNMENT; }
static inline const call *call_after(const call *c) {
    return (const call *)((const char *)c + call_bytes(c));
}
/* Whether it is a plain function call, which can run straight behind another. */
static inline bool call_can_chain(const call *c) {
    return c->blocks == 1 && !(c->flags & CALL_AFTER_FAILURE);
}
static inline const char *kernel_name(const char *name) { return name ? name : "(unnamed)"; }

bool call_predicate_holds(const call *c);

bool compare_is_valid(tr_compare compare);
const char *compare_symbol(tr_compare compare);

#define COMPARE(a, compare, b)                                                                     \
    ((compare) == TR_EQ   ? (a) == (b)                                                             \
     : (compare) == TR_NE ? (a) != (b)                                                             \
     : (compare) == TR_GT ? (a) > (b)                                                              \
     : (compare) == TR_GE ? (a) >= (b)                                                             \
     : (compare) == TR_LT ? (a) < (b)                                                              \
                          : (a) <= (b))

#endif
