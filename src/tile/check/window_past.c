#include "tile/check/window_past.h"

#include <string.h>

typedef struct kept_site {
    map_entry entry;
    char text[];
} kept_site;

static void clear_buffer(buffer_past *buffer) {
    past_clear(&buffer->seen);
    past_clear(&buffer->lines);
}

static bool drop_buffer(map_entry *entry, void *user) {
    (void)user;
    clear_buffer((buffer_past *)entry);
    return false;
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

buffer_past *window_past_of(window_past *w, const window_part *part) {
    buffer_past *buffer =
        (buffer_past *)address_map_obtain(&w->buffers, part->start, sizeof *buffer);
    if (buffer && buffer->domain != part->domain) {
        clear_buffer(buffer);
        buffer->domain = part->domain;
    }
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
