#include "tile/check/meter.h"

#include <math.h>

enum { ARITHMETIC = 1, PIPES = 2, MEMORY = 4, L0_MEMORY = 5, UB_MEMORY = 7 };

/* The model has no banks and no caches, so nothing for groups 6 and 8. It moves bytes, and does not
 * know how many requests a chip would make of them. */
const char *meter_counter_names(int group) {
    static const char *const names[MAX_COUNTER_GROUP + 1] = {
        [ARITHMETIC] = "cube_fp32_cycles,cube_fp16_cycles,cube_int_cycles,vec_fp32_cycles,"
                       "vec_fp16_cycles,vec_int_cycles",
        [PIPES] = "vec_busy_cycles,cube_busy_cycles,scalar_busy_cycles,mte1_busy_cycles,"
                  "mte2_busy_cycles,mte3_busy_cycles,fix_busy_cycles",
        [MEMORY] = "ub_read_bytes,ub_write_bytes,l1_read_bytes,l1_write_bytes,main_read_bytes,"
                   "main_write_bytes",
        [L0_MEMORY] = "l0a_read_bytes,l0a_write_bytes,l0b_read_bytes,l0b_write_bytes,"
                      "l0c_read_bytes,l0c_write_bytes",
        [UB_MEMORY] = "ub_read_bytes_mte,ub_write_bytes_mte,ub_read_bytes_vector,"
                      "ub_write_bytes_vector,ub_read_bytes_scalar,ub_write_bytes_scalar"};
    return names[group];
}

/* Which pair of a memory group's counters the touch goes to, or -1. */
static int pair_of(int group, const touch *t, tr_pipe pipe) {
    if (group == MEMORY)
        return t->place == TR_UB ? 0 : t->place == TR_L1 ? 1 : t->place == PLACE_GLOBAL ? 2 : -1;
    if (group == L0_MEMORY)
        return t->place >= TR_L0A && t->place <= TR_L0C ? t->place - TR_L0A : -1;
    return t->place != TR_UB ? -1 : pipe == TR_PIPE_V ? 1 : pipe == TR_PIPE_S ? 2 : 0;
}

static void count_bytes(meter *m, const issued *instruction) {
    for (int i = 0; i < instruction->touch_count; i++) {
        const touch *t = &instruction->touches[i];
        const ptrdiff_t pair = pair_of(m->core->counter_group, t, instruction->pipe);
        const int64_t bytes =
            t->elements.rows * t->elements.cols * tr_dtype_size(t->elements.dtype);
        if (pair >= 0) {
            m->counts[2 * pair] += (double)(t->reads * bytes);
            m->counts[2 * pair + 1] += (double)(t->writes * bytes);
        }
    }
}

/* By the dtype of the first source, or of the result if there is none. */
static int arithmetic_counter(const issued *instruction) {
    const tr_dtype dtype = instruction->touches[instruction->touch_count > 1].elements.dtype;
    return (instruction->pipe == TR_PIPE_V ? 3 : 0) + (dtype == TR_F32                       ? 0
                                                       : dtype == TR_F16 || dtype == TR_BF16 ? 1
                                                                                             : 2);
}

static void count(meter *m, const issued *instruction, double cycles) {
    static const int busy_counter[CORE_PIPES] = {
        [TR_PIPE_V] = 0,    [TR_PIPE_M] = 1,    [TR_PIPE_S] = 2,  [TR_PIPE_MTE1] = 3,
        [TR_PIPE_MTE2] = 4, [TR_PIPE_MTE3] = 5, [TR_PIPE_FIX] = 6};
    const tr_pipe pipe = instruction->pipe;
    if (m->core->counter_group == PIPES)
        m->counts[busy_counter[pipe]] += cycles;
    else if (m->core->counter_group != ARITHMETIC)
        count_bytes(m, instruction);
    else if ((pipe == TR_PIPE_V || pipe == TR_PIPE_M) && instruction->touch_count > 0)
        m->counts[arithmetic_counter(instruction)] += cycles;
}

static void write_stretch(meter *m, const pipe_record *r) {
    if (r->end > r->start)
        pool_write(&m->core->thread->pipes, pipe_record, m->record->block.task, m->core->id,
                   r->pipe, r->start, r->end);
}

static int64_t ticks_at(const meter *m, double cycles) {
    return (m->began_ns + llround(cycles / m->clock_ghz)) / m->core->profile->tick_ns;
}

void meter_begin(meter *m, profile_core *core, staged_record *record, int64_t began_ns,
                 double clock_ghz) {
    *m = (meter){.core = core, .record = record, .began_ns = began_ns, .clock_ghz = clock_ghz};
    record->block.start = ticks_at(m, 0);
}

void meter_instruction(meter *m, const issued *instruction, double start, double end) {
    if (m->core->counter_group)
        count(m, instruction, end - start);
    if (m->core->level < LEVEL_ORCHESTRATOR)
        return;
    pipe_record *busy = &m->busy[instruction->pipe];
    if (ticks_at(m, start) > busy->end) {
        write_stretch(m, busy);
        *busy = (pipe_record){.pipe = instruction->pipe, .start = ticks_at(m, start)};
    }
    busy->pipe = instruction->pipe;
    busy->end = ticks_at(m, end);
}

void meter_end(meter *m, int64_t ended_ns) {
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        write_stretch(m, &m->busy[pipe]);
    staged_record *r = m->record;
    r->block.end = ended_ns / m->core->profile->tick_ns;
    if ((r->has_counters = m->core->counter_group != 0)) {
        r->counters.total_cycles =
            (uint64_t)ceil((double)(ended_ns - m->began_ns + 1) * m->clock_ghz);
        for (int i = 0; i < MAX_COUNTERS; i++)
            r->counters.counters[i] = (uint64_t)llround(m->counts[i]);
    }
    profile_count_staged(m->core, r);
}
