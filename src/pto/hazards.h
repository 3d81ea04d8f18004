/* Which bytes each operation touches, and whether two such touches can meet. */
#ifndef TILERUN_PTO_HAZARDS_H
#define TILERUN_PTO_HAZARDS_H

#include "pto/facts.h"

enum { MAX_USES = 8 };

typedef struct use {
    const value *of; /* a tile, a view or a pointer */
    tr_pipe pipe;
    bool writes;
    const value *element; /* of a tile, if it is just one */
} use;

/* Returns how many there are. Those inside the operation's regions do not count. */
int uses_of(const op *o, use uses[MAX_USES]);

typedef struct footprint {
    uint64_t places; /* the buffers, and above them the parameters */
    range bytes;
    const facts *exact; /* NULL if it stands for many */
    bool writes;
} footprint;

footprint footprint_of_use(const function *f, use u);
bool are_same_footprint(const footprint *a, const footprint *b);

/* A quick test, which hazard_between refines. */
static inline bool may_conflict(const footprint *a, const footprint *b) {
    return a->places & b->places && (a->writes || b->writes) && a->bytes.low < b->bytes.high &&
           b->bytes.low < a->bytes.high;
}

typedef enum hazard {
    NO_HAZARD,
    NOT_IN_THIS_LOOP, /* each trip moves on to other bytes; a later run of the loop may return */
    IN_SAME_SLOT,     /* only where both have the same value of their slot_number() */
    HAZARD,
} hazard;

/* For two that may conflict, and lie in `b`: in one pass through it, or in different ones. */
hazard hazard_between(const function *f, const block *b, const footprint *x, const footprint *y,
                      bool same_pass);

/* The integer of at most TR_FLAG_IDS values that alone says where it lies, or NULL. */
const value *slot_number(const function *f, const block *b, const footprint *x);

#endif
