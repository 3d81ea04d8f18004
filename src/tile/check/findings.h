/* What the checker has to say about a run: errors at once, and the rest in a summary. */
#ifndef TILERUN_TILE_CHECK_FINDINGS_H
#define TILERUN_TILE_CHECK_FINDINGS_H

#include "base/vector.h"
#include "graph/context.h"

typedef struct note {
    const char *key; /* a site or a kernel's name, so that each is noted once */
    char *text;
    bool is_warning;
} note;

typedef struct findings {
    VECTOR(note) notes;
    size_t dropped; /* past the limit, or for lack of memory */
} findings;

void findings_destroy(findings *f);

/* Fails the kernel's task with TR_ERR_CHECK, and leaves the kernel. The message is
 *
 *   KIND in kernel "name" (block 2, vector core 3, submitted at file:line):
 *     DETAILS, whose further lines start with two spaces
 *     Replay with TILERUN_SEED=17 */
__attribute__((noreturn))
PRINTF_LIKE(3, 4) void findings_fail(tr_ctx *k, const char *kind, const char *details, ...);

/* The same message for the summary, once for each site. */
PRINTF_LIKE(5, 6)
void findings_warn(findings *f, tr_ctx *k, const char *site, const char *kind, const char *details,
                   ...);

/* A device forgives some faults, and a kernel may have asked to be judged likewise. */
static inline bool is_judged_as_device(const tr_ctx *k) { return k->local.allocations != NULL; }

/* For a read whose result may go unused: a warning for such a kernel, and otherwise an error. */
void findings_unwritten(findings *f, tr_ctx *k, const char *site, const char *details);

/* The kernel took raw pointers, so it was judged by its declared arguments alone. */
void findings_note_unseen(findings *f, tr_ctx *k);

void findings_summarise(const findings *f, message *m);

#endif
