/* How the host reaches the memory that a device writes its records to. */
#ifndef TILERUN_PROFILE_TRANSPORT_H
#define TILERUN_PROFILE_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One allocation, as each side sees it. Each side uses only its own address. */
typedef struct mirror {
    char *device, *host;
} mirror;

typedef struct transport {
    /* Zeroed. A mirror that failed, or is itself all zeros, may be freed. */
    bool (*allocate)(mirror *m, size_t bytes);
    void (*free)(mirror *m);
    /* Brings the host's view of these bytes up to date, and returns it. */
    const void *(*pull)(const mirror *m, size_t offset, size_t bytes);
    /* One word that the device stores with release, and one that it loads with acquire. The host
     * writes nothing else back, or it would undo the device's own writes. */
    uint64_t (*pull_index)(const mirror *m, size_t offset);
    void (*push_index)(const mirror *m, size_t offset, uint64_t value);
} transport;

/* For a host that maps device memory, and for one that keeps a shadow of it by copying. */
extern const transport shared_mapping, host_shadow;

#endif
