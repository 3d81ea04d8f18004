/* The collectives' trade-offs. None of them changes a result. */
#ifndef TILERUN_COMM_COLLECTIVES_TUNING_H
#define TILERUN_COMM_COLLECTIVES_TUNING_H

/* All of one rank's mailboxes in a domain. Larger ones need fewer turns; smaller ones stay in
 * cache, and let the receiver start sooner. */
#define MAILBOX_BYTES_IN_PROCESS ((int64_t)64 << 10)
#define MAILBOX_BYTES_ON_NODE ((int64_t)256 << 10)
#define MAILBOX_BYTES_ACROSS_NODES ((int64_t)8 << 20)
#define MAILBOX_LEAST_BYTES ((int64_t)1 << 10)

/* In one process, a rank sends up to this many bytes in all with its notices. That saves a turn,
 * and costs a copy. */
#define ENCLOSED_BYTES_IN_PROCESS 16384

/* On an idle rank, a collective of up to this many bytes in all starts inside the call. That spares
 * it the trip through the scheduler, and keeps the submitter from submitting meanwhile. */
#define AT_ONCE_BYTES 8192

/* Between processes, a reduction goes whole to every member, which saves turns, while that sends
 * about this many more bytes than shares would, or fewer. */
#define MOST_EXTRA_BYTES ((int64_t)16 << 10)

/* A kernel spins this long before it gives up its worker: briefly for ranks that may be far behind,
 * and longer for those known to be at work on the same collective. */
#define SPIN_FOR_ARRIVAL_NS 2000
#define SPIN_FOR_PARTNER_NS 100000
#define LOOKS_PER_CLOCK 256

/* Data that a waiter fetches at each look, and that is asked for once the notices are there. More
 * takes lines from a sender that is still writing them. */
#define POLLED_BYTES 128
#define PREFETCHED_BYTES 512

/* Bytes that make another block worth its start, and the most blocks on a chip, where the links to
 * other ranks are the limit and the other cores have better to do. */
#define BYTES_PER_BLOCK ((int64_t)256 << 10)
#define MOST_BLOCKS_ON_CHIP 4

/* From this size the tensors do not stay in the last cache, and results are written past it. */
#define STREAMED_BYTES ((int64_t)12 << 20)

/* Shares and blocks begin at multiples of this many elements, so that they share no cache line. */
#define SHARE_UNIT 64

#endif
