#include "tile/check/patch.h"

#include "base/vector.h"

#include <inttypes.h>

static const repeat once = {0, 1};

static int64_t reach(repeat r) { return r.pitch * (r.count - 1); }

patch patch_of(const touch *t) {
    const matrix *m = &t->elements;
    const int64_t size = tr_dtype_size(m->dtype);
    const repeat sides[] = {{m->row_stride * size, m->rows}, {m->col_stride * size, m->cols}};
    const int finer = imaxabs(sides[1].pitch) <= imaxabs(sides[0].pitch);
    patch p = {.start = t->place == PLACE_GLOBAL ? (int64_t)(uintptr_t)m->data : t->address,
               .run = size,
               .rows = once,
               .within = once};
    for (int i = 0; i < 2; i++) {
        repeat side = sides[finer ^ i];
        if (side.count == 1 || side.pitch == 0)
            continue;
        p.start += MIN(reach(side), 0);
        side.pitch = imaxabs(side.pitch);
        if (p.rows.count == 1 && side.pitch <= p.run) {
            p.run += reach(side);
        } else if (side.pitch == p.rows.pitch * p.rows.count) {
            p.rows.count *= side.count;
        } else {
            p.within = p.rows;
            p.rows = side;
        }
    }
    p.end = p.start + reach(p.rows) + reach(p.within) + p.run;
    return p;
}

/* The first of a repeat's copies that ends after `address`, given where copy 0 ends. */
static int64_t first_past(repeat r, int64_t first_end, int64_t address) {
    if (first_end > address)
        return 0;
    return r.pitch == 0 ? 1 : (address - first_end) / r.pitch + 1;
}

static bool meets_range(const patch *p, address_range range, address_range *shared) {
    const int64_t row_bytes = reach(p->within) + p->run;
    for (int64_t row = first_past(p->rows, p->start + row_bytes, range.start); row < p->rows.count;
         row++) {
        const int64_t row_start = p->start + row * p->rows.pitch;
        if (row_start >= range.end)
            break;
        const int64_t start =
            row_start + first_past(p->within, row_start + p->run, range.start) * p->within.pitch;
        if (start < range.end) {
            *shared = (address_range){MAX(start, range.start), MIN(start + p->run, range.end)};
            return true;
        }
    }
    return false;
}

bool patches_meet(const patch *a, const patch *b, address_range *shared) {
    if (a->start >= b->end || b->start >= a->end)
        return false;
    const patch *walked = patch_run_count(a) <= patch_run_count(b) ? a : b;
    for (int64_t i = 0; i < patch_run_count(walked); i++)
        if (meets_range(walked == a ? b : a, patch_run(walked, i), shared))
            return true;
    return false;
}
