/* Holds a kernel's loads and stores to the arguments that its task declared. */
#ifndef TILERUN_TILE_CHECK_DECLARED_H
#define TILERUN_TILE_CHECK_DECLARED_H

#include "graph/context.h"
#include "tile/check/byte_set.h"
#include "tile/check/findings.h"
#include "tile/check/issued.h"
#include "tile/remote.h"

/* A bit for each argument of a call. */
typedef uint64_t arg_mask;
_Static_assert(TR_MAX_ARGS <= 64, "an argument is a bit");

static inline arg_mask arg_bit(int index) { return (arg_mask)1 << index; }
static inline int first_arg(arg_mask mask) { return __builtin_ctzll(mask); }

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `index` */
#define FOR_ARGS(index, mask)                                                                      \
    for (arg_mask rest = (mask), index = 0; rest && ((index) = (arg_mask)first_arg(rest), true);   \
         rest &= rest - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A call's tensor arguments by kind, leaving out the empty ones. */
typedef struct declaration {
    arg_mask in, out, inout, nodep;
    /* declaration_of() cannot tell these: those in tr_new memory, and those in a window. */
    arg_mask from_new, in_window;
} declaration;

declaration declaration_of(const call *c);

static inline arg_mask declared_tensors(declaration d) { return d.in | d.out | d.inout | d.nodep; }

/* An instruction's use of global memory. */
typedef struct transfer {
    const issued *instruction;
    const touch *touch;
    byte_set bytes;
    arg_mask args; /* those that it shares a byte with */
    bool strays;   /* a load that leaves its views, though not their allocation */
    bool is_in_window;
    window_part window;
} transfer;

/* Those of `candidates` that share a byte with the set. */
arg_mask declared_sharing(const call *c, arg_mask candidates, const byte_set *bytes);

/* Fails the task unless its arguments allow the touch, or it is to a window. */
transfer declared_check(findings *f, tr_ctx *k, declaration d, const issued *instruction,
                        const touch *t);

/* The allocation that an argument is a view of, as far as its kernel has said. */
byte_run declared_allocation(const tr_ctx *k, int index);

/* Those of `candidates` that lie in a window. */
arg_mask declared_in_window(const tr_ctx *k, arg_mask candidates);

/* Appends "bytes 64..127 of argument 1". Offsets are from the argument's first element. */
void describe_arg_bytes(const call *c, int index, byte_run run, message *m);

/* The same for whichever window or argument holds the run's first byte. */
void describe_bytes(const tr_ctx *k, byte_run run, message *m);

#endif
