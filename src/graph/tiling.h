/* A tiling is a stretch of memory in which every region starts at a point of one grid, and has one
 * footprint or a ragged part of it. Two such regions that start apart are disjoint, so a new tile
 * needs no search for overlaps. That keeps a sweep over a million tiles as cheap, per task, as one
 * over a hundred. */
#ifndef TILERUN_GRAPH_TILING_H
#define TILERUN_GRAPH_TILING_H

#include "base/tuning.h"
#include "graph/region.h"

/* One dimension of the grid. A tile has rows `pitch` bytes apart, and the next tile starts a `band`
 * further on. All tiles' rows lie within left..right-1 of such a start. */
typedef struct tiling_level {
    int64_t pitch, band;
    int64_t left, right;
} tiling_level;

typedef struct tiling {
    uintptr_t claim_low, claim_high; /* no region but its tiles has a byte in here */
    uintptr_t used_low, used_high;   /* within the claim, what its tiles have reached */

    uintptr_t origin;
    int64_t width; /* of a whole tile's innermost rows */
    int64_t step;  /* between tiles along those rows; 0 while there is only one column */
    int level_count, layout_count;
    tiling_level levels[TR_MAX_RANK];      /* the outermost first */
    const layout *layouts[TILING_LAYOUTS]; /* the whole tile's, and then the ragged ones */
} tiling;

/* By rising address, with disjoint claims. */
typedef struct tiling_set {
    int count;
    tiling items[MAX_TILINGS];
} tiling_set;

/* A tiling of that one tile, with no claim yet. */
tiling tiling_of(const region *tile);

/* Takes the region in if it fits the grid, or a finer grid that still keeps tiles apart. The
 * caller sees to it that no other tile starts at the same byte. */
bool tiling_admit(tiling *t, const region *r);

/* The first tiling whose claim ends above `address`, or the end of the set. */
tiling *tiling_set_from(tiling_set *set, uintptr_t address);

/* The tiling that claims all of the region and admits it, or NULL. */
tiling *tiling_set_admit(tiling_set *set, const region *r);

/* Withdraws every claim on low..high-1 that no tile uses. Returns a tiling that does use some of
 * it, to be dissolved before asking again, or NULL. */
tiling *tiling_set_vacate(tiling_set *set, uintptr_t low, uintptr_t high);

/* Adds a tiling whose used bytes nothing claims, and claims all it can of low..high-1. */
void tiling_set_add(tiling_set *set, tiling t, uintptr_t low, uintptr_t high);
void tiling_set_remove(tiling_set *set, tiling *t);

#endif
