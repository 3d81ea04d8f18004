/* Faults that no program can bring about, for tests of what follows from them. Only a test build
 * can choose one. */
#ifndef TILERUN_BASE_PLANTED_H
#define TILERUN_BASE_PLANTED_H

typedef enum planted_fault {
    NO_BUG,
    DOUBLE_ENQUEUE,
    EARLY_PAYLOAD_REUSE,
    ODD_COPIES_FAIL, /* DMA copies of an odd number of bytes */
} planted_fault;

#ifdef TILERUN_PLANTED_BUGS
extern planted_fault planted_bug;
#define PLANTED(bug) (planted_bug == (bug))
#else
#define PLANTED(bug) false
#endif

#endif
