#include "tile/check/window_past.h"

#include <string.h>

typedef struct kept_site {
    map_entry entry;
    char text[];
} kept_site;

static bool drop_buffer(map_entry *entry, void *user) {
    (void)user;
    past_clear(&((buffer_past *)entry)->seen);
    past_clear(&((buffer_past *)entry)->lines);
    return false;
}

static bool keep_other_domains(map_entry *entry, void *domain) {
    return ((buffer_past *)entry)->domain != *(uint64_t *)domain || drop_buffer(entry, NULL);
}

static bool drop_site(map_entry *entry, void *user) {
    (void)entry;
    (void)user;
    return false;
}

void window_past_clear(window_past *w) {
    address_map_filter(&w->buffers, drop_buffer, NULL);
    address_map_filter(&w->sites, drop_site, NULL);
}

void window_past_forget(window_past *w, uint64_t domain) {
    address_map_filter(&w->buffers, keep_other_domains, &domain);
}

buffer_past *window_past_of(window_past *w, const window_part *part) {
    buffer_past *buffer =
        (buffer_past *)address_map_obtain(&w->buffers, part->start, sizeof *buffer);
    if (buffer)
        buffer->domain = part->domain;
    return buffer;
}

const char *window_past_keep(window_past *w, const char *site) {
    const size_t length = strlen(site);
    uint64_t key = length;
    for (size_t i = 0; i < length; i++)
        key = hash_word(key ^ key >> 32 ^ (unsigned char)site[i]);
    kept_site *kept = (kept_site *)address_map_obtain(&w->sites, key, sizeof *kept + length + 1);
    if (kept && !kept->text[0])
        memcpy(kept->text, site, length);
    return kept ? kept->text : NULL;
}
