/* Numbers distinct strings of bytes from 0, in the order that they first come. Zeroed is empty. */
#ifndef TILERUN_PROFILE_CATALOGUE_H
#define TILERUN_PROFILE_CATALOGUE_H

#include "base/vector.h"

#define NOT_CATALOGUED UINT32_MAX

typedef struct catalogue {
    VECTOR(char) bytes;  /* all entries, end to end */
    VECTOR(size_t) ends; /* of each */
    uint32_t *places;    /* open-addressed: an entry's number plus 1, or 0 */
    size_t place_count;
} catalogue;

/* Returns NOT_CATALOGUED if memory runs out. */
uint32_t catalogue_number(catalogue *c, const void *bytes, size_t size);

const char *catalogue_entry(const catalogue *c, uint32_t number, size_t *size);
void catalogue_destroy(catalogue *c);

#endif
