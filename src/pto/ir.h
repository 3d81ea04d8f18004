/* A program as the passes see it: functions made of blocks of operations on SSA values. All of it
 * lives in one arena, and a failure anywhere leaves through fail_at(). */
#ifndef TILERUN_PTO_IR_H
#define TILERUN_PTO_IR_H

#include "base/error.h"
#include "base/vector.h"
#include "tile/chip.h"
#include "tile/instruction.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <tilerun/pto.h>
#include <tilerun/pto_kernel.h>

enum {
    MAX_OPERATIONS = 1000000, /* with calls inlined */
    MAX_NESTING = 64,         /* of regions and calls together */
    MAX_PARAMS = TR_MAX_ARGS - 1,
    PIPE_COUNT = TR_PIPE_ALL,
    TILE_ALIGNMENT = 32,
    DYNAMIC = -1, /* a size written as ? */
};

/* A piece of the source, or of a literal. */
typedef struct text {
    const char *start;
    int length;
} text;

#define TEXT_FORMAT "%.*s"
#define TEXT_VALUES(t) MIN((t).length, 100), (t).start

typedef enum type_kind {
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_POINTER,
    TYPE_VIEW,
    TYPE_TILE,
    TYPE_EVENT,  /* of an asynchronous copy */
    TYPE_IDS,    /* an array of flag ids */
    TYPE_UNUSED, /* a value that only the device needs, such as a DMA session */
} type_kind;

#define SPACE_NAMES "vec", "mat", "left", "right", "acc", "bias" /* in the order of tr_buffer */

extern const char *const opcode_names[TR_OPCODE_COUNT]; /* as in "TADD" */
extern const char *const compare_names[];               /* by tr_compare, and then NULL */

typedef enum box_layout { NONE_BOX, ROW_MAJOR_BOX, COL_MAJOR_BOX } box_layout;
typedef enum pad_value { PAD_NULL, PAD_ZERO, PAD_MAX, PAD_MIN } pad_value;

typedef struct type {
    type_kind kind;
    tr_dtype dtype; /* of a number or an element */
    int bits;       /* of an integer */
    bool is_index;
    int rank; /* of a view; 2 for a tile */
    int64_t shape[TR_MAX_RANK];
    int64_t stride[TR_MAX_RANK]; /* of a memref that states them; otherwise 0 */

    /* Of a tile. */
    tr_buffer buffer;
    int64_t valid[2];
    bool col_major;
    box_layout box;
    int64_t fractal;
    pad_value pad;
} type;

typedef struct op op;
typedef struct block block;
typedef struct function function;

typedef struct value {
    const type *type;
    text name;       /* without its %, and empty for one that a pass made */
    bool is_renamed; /* the name alone would not be unique */
    int id;          /* from 0 in its function */
    block *block;    /* where it is defined */
    op *source;      /* NULL for a parameter */
} value;

/* Operands are listed in the order in which the text names them. */
typedef enum op_kind {
    OP_CONSTANT,
    OP_ARITH,  /* `code` is a row of arith.def */
    OP_QUERY,  /* `code` is a query */
    OP_SELECT, /* condition, if true, if false */
    OP_FOR,    /* see below */
    OP_IF,     /* condition */
    OP_SECTION,
    OP_YIELD, /* or return; the last in its block */
    OP_CALL,
    OP_ADVANCE,   /* pointer, elements */
    OP_VIEW,      /* pointer, shape..., strides... */
    OP_PARTITION, /* view, offsets..., sizes... */
    OP_DIMENSION, /* view, which */
    OP_TILE,      /* a new tile, or with `alias` another on its bytes */
    OP_SET_VALID, /* tile, rows, cols */
    OP_RESERVE,   /* `code` bytes of `buffer` for a pipe's slots, at address `integer` */
    OP_IMPORT,    /* the address that `callee` has reserved */
    OP_INSTRUCTION,
    OP_PRINT,
    OP_SET_FLAG, /* the id is `code`, or an operand */
    OP_WAIT_FLAG,
    OP_NEW_IDS,
    OP_ID,      /* array, index; then a result, or the value to set */
    OP_BARRIER, /* on `from` */
    OP_FLUSH,
    OP_FENCE,
    OP_OPEN_PIPE,
    OP_PUSH,
    OP_POP,
    OP_FREE,
    OP_TRANSFER, /* to, from, staging...; `code` is a tr_transfer_kind */
    OP_NOTIFY,   /* signal, value; `code` is a tr_update */
    OP_AWAIT,    /* signal, value; `code` is a tr_compare; with a result it only looks */
    OP_SESSION,
    OP_COPY_ASYNC,  /* to, from, session; `code` is a tr_transfer_kind */
    OP_AWAIT_EVENT, /* event, session; `code` says whether it blocks */
    OP_DEVICE_ONLY, /* sets up the device, and has no effect here */
} op_kind;

/* The operands of OP_FOR. Each carried value takes two: itself, and its first value. */
enum { FOR_INDEX, FOR_BEGIN, FOR_END, FOR_STEP, FOR_CARRIED };

typedef enum query { QUERY_BLOCK, QUERY_BLOCK_COUNT, QUERY_LANE, QUERY_LANE_COUNT } query;

/* The operands of an OP_INSTRUCTION, by role. `code` is its tr_opcode. */
typedef struct instruction_operands {
    value *tiles[TR_MAX_OPERANDS]; /* as in a tr_instruction */
    value *view, *scalar, *row, *col;
    value *scratch;     /* which the device overwrites */
    value *accumulator; /* that a product adds to */
    int mode;
    int64_t first; /* the column, where there is no `col` */
    tr_pipe pipe;
} instruction_operands;

/* What runs have done with an operation. With an empty region, one finishes but does no work. */
enum { HAS_STARTED = 1, HAS_FINISHED = 2, HAS_WORKED = 4 };

struct op {
    op_kind kind;
    op *previous, *next;
    block *block, *regions[2];
    text name, spelling; /* the latter runs from the name to the end, or to the first region */
    const char *at;      /* in the source, for messages; a made one has its neighbour's */
    int line;
    const char *site; /* "file:line" */
    bool is_implicit; /* the text needs no line for it */

    value **operands, **results;
    int operand_count, result_count;
    int code;
    int64_t integer;
    double real;
    tr_pipe from, to;
    instruction_operands *instruction;
    function *callee;
    value *phase; /* of a loop that swaps values: 0 and 1 in turn */

    /* Of OP_TILE, OP_POP and OP_RESERVE. */
    value *address, *valid[2], *alias;
    text type_spelling, label;
    tr_buffer buffer;
    bool lacks_address; /* in the text */

    /* Of OP_PUSH, OP_POP and OP_FREE: `code` is the tr_split, and `to` the pipe of a pop or free.
     */
    tr_core receiver;
    int fifo;

    int first, last; /* its place in the function's text, and that of the last one inside it */
    atomic_uchar progress; /* relaxed: whoever reads it has waited for the tasks */
};

struct block {
    op *first, *last;
    op *owner;          /* NULL for a function's body */
    op *loop, *section; /* the innermost of each around it */
    int depth;
    bool is_open; /* its values are in scope */
};

/* The pipes between a cube and a vector function. */
typedef struct pipe_setup {
    op *opener;
    int directions; /* 1 for cube to vector, 2 for the reverse, 3 for both */
    int64_t slot_bytes;
    int64_t local_bytes; /* of a local slot: the same, or the largest tile that is popped */
    bool no_split;
    value *slots;          /* in global memory; may be NULL */
    value *local_slots[2]; /* by the tr_core that receives */
} pipe_setup;

static inline int pipe_depth(const pipe_setup *setup) { return setup->directions == 3 ? 4 : 8; }

struct function {
    function *next;
    text name, heading; /* the latter runs from func.func to the body */
    int index, line;
    const char *site;
    value **params;
    int param_count, value_count;
    block *body;
    bool is_private, is_entry;
    bool has_core;  /* it states pto.kernel_kind */
    unsigned cores; /* a bit for each tr_core that it runs on */
    bool communicates, asks_lane, is_called;
    unsigned splits; /* a bit for each tr_split that it pushes or pops with */
    op *reservations[TR_MAX_FIFOS];
    int reservation_count;
    function *peer;            /* that it imports from */
    function *partner;         /* the same, or the reverse */
    pipe_setup pipes[2];       /* by tr_core */
    uint64_t written, signals; /* a bit for each parameter */
    int64_t *per_trip;         /* by parameter, as in tr_pto_param */
    struct facts *facts;       /* by value id */
};

/* What a task runs: one function, or a cube and a vector one. */
typedef struct entry {
    tr_pto_kernel described; /* first, so that the public calls can find the rest */
    struct tr_pto *program;
    const function *first;    /* that it is named after */
    const function *parts[2]; /* by tr_core; NULL for a core that it does not use */
    int lanes;
    tr_kernel kernels[2];
    tr_mix mix;
} entry;

struct tr_pto {
    struct arena_slab *slabs;
    jmp_buf *escape; /* while it is being assembled */
    tr_pto_error *error;
    tr_status status;

    const char *name;
    text source;
    tr_pto_options options;
    const chip_spec *chip;
    int operation_count;
    int64_t first_free_suffix; /* no name in the source ends in a dot and this or more */
    bool has_own_sync, is_manual;
    message notes;

    text *aliases; /* the definitions of type aliases */
    int alias_count;
    function *functions;
    entry *entries;
    int entry_count;
    tr_fifo fifos[TR_MAX_FIFOS];
    int fifo_count;

    /* The values of large running kernels. Those of a failed one stay until the end. */
    pthread_mutex_t frames_lock;
    struct frame *frames;
};

/* ---- Memory and messages ---- */

/* Zeroed, and freed with the program. */
void *arena_allocate(tr_pto *p, size_t count, size_t size);
#define NEW(p, type, count) ((type *)arena_allocate(p, count, sizeof(type)))
void arena_free(tr_pto *p);

/* Makes room for one more in an array that doubles when its count is a power of two. */
void *with_room(tr_pto *p, void *items, int count, size_t size);
#define APPEND(p, items, count, ...)                                                               \
    ((items) = with_room(p, items, count, sizeof(__typeof__(*(items)))),                           \
     (items)[count] = (__VA_ARGS__), (count)++)

PRINTF_LIKE(2, 3) text text_format(tr_pto *p, const char *format, ...);
text text_of(const char *string);
bool text_equal(text a, text b);

static inline bool text_is(text t, const char *string) { return text_equal(t, text_of(string)); }

/* `at` points into the source, or is NULL for the file as a whole. */
__attribute__((noreturn))
PRINTF_LIKE(3, 4) void fail_at(tr_pto *p, const char *at, const char *format, ...);
PRINTF_LIKE(3, 4) void add_note(tr_pto *p, const op *about, const char *format, ...);

/* ---- Building and walking ---- */

extern const type index_type, i64_type, i32_type, i1_type;

value *value_new(tr_pto *p, function *f, block *in, const type *t, op *source);

/* Links an operation into a block, at its end if `next` is NULL. */
void op_link(op *o, block *in, op *next);

/* An operation that a pass adds. Each % in the spelling stands for the next operand. */
op *op_insert(tr_pto *p, block *in, op *next, op_kind kind, text spelling);
void op_add_operand(tr_pto *p, op *o, value *operand);
value *op_add_result(tr_pto *p, function *f, op *o, const type *t);
value *insert_constant(tr_pto *p, function *f, op *next, const type *t, int64_t number);

/* The next in the order of the text, regions included. */
op *op_after(const op *o);
#define EACH_OP(o, f) for (op * (o) = (f)->body->first; (o); (o) = op_after(o))

/* Sets `first` and `last`, from 1, and returns the count. */
int number_ops(function *f);

static inline int carried_count(const op *loop) { return (loop->operand_count - FOR_CARRIED) / 2; }
static inline value *carried(const op *loop, int i) { return loop->operands[FOR_CARRIED + 2 * i]; }
static inline value *carried_start(const op *loop, int i) {
    return loop->operands[FOR_CARRIED + 2 * i + 1];
}
static inline value *yielded(const block *b, int i) { return b->last->operands[i]; }

static inline bool is_constant(const value *v) {
    return v->source && v->source->kind == OP_CONSTANT;
}

static inline int64_t bytes_of_tile(const type *t) {
    return t->shape[0] * t->shape[1] * tr_dtype_size(t->dtype);
}

static inline int64_t capacity_of(const tr_pto *p, tr_buffer buffer) {
    return (int64_t)p->chip->buffer_kib[buffer] * 1024;
}

static inline tr_core core_of(tr_buffer buffer) { return buffer == TR_UB ? TR_VECTOR : TR_CUBE; }

/* Whether its elements lie column by column, as near as tiles without fractals come. */
bool lies_by_columns(const type *tile);

/* The tile as a kernel describes it, but for its address and a dynamic valid region. */
tr_pto_tile tile_described(const type *tile);

/* Whether an alias takes that side of its valid region from its source. */
static inline bool inherits_valid(const op *o, int d) {
    const type *t = o->results[0]->type;
    return o->alias && t->valid[d] == DYNAMIC && t->shape[d] == o->alias->type->shape[d];
}

/* Whether an instruction gets, sets, loads or stores one integer. */
static inline bool accesses_integer(const op *o) {
    if (o->code == TR_TSETVAL || o->code == TR_TSTORE_SCALAR)
        return o->instruction->scalar->type->kind == TYPE_INTEGER;
    return o->result_count > 0 && o->results[0]->type->kind == TYPE_INTEGER;
}

/* The slots that a function's pops from that side land in. */
static inline op *slots_of(const function *f, tr_core receiver) {
    return f->pipes[receiver].local_slots[receiver]->source;
}

#endif
