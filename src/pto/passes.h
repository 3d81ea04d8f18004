/* What happens to a parsed program, in this order. */
#ifndef TILERUN_PTO_PASSES_H
#define TILERUN_PTO_PASSES_H

#include "pto/ir.h"

/* kernels.c: works out and checks which cores each function runs on. */
void assign_cores(tr_pto *p);

/* plan.c: gives an address to each tile that lacks one. */
void plan_addresses(tr_pto *p);

/* sync.c: adds flags and barriers. */
void insert_sync(tr_pto *p);

/* kernels.c: connects the pipes between cores, and lists what tasks can run. */
void make_entries(tr_pto *p);

/* interpret.c: the functions of every entry's kernels. */
void interpret_vector(tr_ctx *k);
void interpret_cube(tr_ctx *k);
void free_frames(tr_pto *p);

/* emit_pto.c, emit_c.c and emit_cpp.c */
void emit_pto(const tr_pto *p, FILE *to);
void emit_c(const tr_pto *p, FILE *to);
void emit_cpp(const tr_pto *p, FILE *to);

#endif
