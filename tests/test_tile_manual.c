/* The list of instructions in docs/tiles.md is made from the table. To bring it up to date, run
 * this program with --print and paste the rows in. */
#include "test_tile.h"
#include "tile/operands.h"

typedef struct listed {
    const char *opcode;
    instruction_rule rule;
} listed;

static const listed table[] = {
#define INSTRUCTION(opcode, name, math, pipe, cost, fit, operands)                                 \
    {#opcode, {"tr_" #name, pipe, cost, NULL, {operands}}},
#include "tile/instructions.def"
};

static const char *const pipe_names[] = {[TR_PIPE_S] = "S",
                                         [TR_PIPE_V] = "V",
                                         [TR_PIPE_M] = "M",
                                         [PIPE_BY_ROUTE] = "by route",
                                         [PIPE_BY_BUFFER] = "V; MTE2 in L1"};
static const char *const place_names[] = {"UB",   "L1",      "L0A",     "L0B",    "L0C",
                                          "bias", "scale A", "scale B", "tensor", "number"};

static void print_dtypes(FILE *out, unsigned dtypes) {
    const char *separator = "";
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64 && dtypes != ANY_DTYPE; dtype++) {
        if (dtypes & BIT(dtype)) {
            fprintf(out, "%s%s%s", separator, tr_dtype_name(dtype),
                    LACKING_ON_A2A3(dtypes) & BIT(dtype) ? "†" : "");
            separator = " ";
        }
    }
    fputs(dtypes == ANY_DTYPE ? "any" : "", out);
}

/* Such as "UB/L1 MxN". Dtypes follow where they are not the instruction's own. */
static void print_operand(FILE *out, const operand_rule *operand, unsigned usual_dtypes) {
    static const char sides[] = {
        [ONE] = '1', [M] = 'M', [N] = 'N', [K] = 'K', [FREE] = '?', [PART] = '?'};
    const char *separator = operand->optional ? "[" : "";
    for (int place = 0; place <= IMMEDIATE; place++) {
        if (operand->places & BIT(place) && operand->places != ANY_BUFFER) {
            fprintf(out, "%s%s", separator, place_names[place]);
            separator = "/";
        }
    }
    fputs(operand->places == ANY_BUFFER ? "tile" : "", out);
    if (operand->places == BIT(IMMEDIATE))
        return;
    if (operand->rows <= K || operand->cols <= K)
        fprintf(out, " %cx%c", sides[operand->rows], sides[operand->cols]);
    if (operand->dtypes != usual_dtypes) {
        fputs(" (", out);
        print_dtypes(out, operand->dtypes);
        fputs(")", out);
    }
    fputs(operand->optional ? "]" : "", out);
}

static void print_row(FILE *out, const listed *row) {
    const operand_rule *operands = row->rule.operands, *typical = operands;
    while (typical->name && typical->own_dtype && typical + 1 < operands + TR_MAX_OPERANDS)
        typical++;
    const unsigned dtypes = typical->name ? typical->dtypes : operands[0].dtypes;
    fprintf(out, "| `%s` | `%s` | ", row->rule.name, row->opcode);
    for (int i = 0; i < TR_MAX_OPERANDS && operands[i].name; i++) {
        fputs(i == 0 ? "" : i == 1 ? " ← " : ", ", out);
        print_operand(out, &operands[i], dtypes);
    }
    fputs(" | ", out);
    print_dtypes(out, dtypes);
    fprintf(out, " | %s |\n", pipe_names[row->rule.pipe]);
}

static void print_table(FILE *out) {
    fputs("| Instruction | Opcode | Operands | Dtypes | Pipe |\n|---|---|---|---|---|\n", out);
    for (const listed *row = table; row < table + COUNT_OF(table); row++)
        print_row(out, row);
    fputs("\n", out);
}

static void the_manual_lists_the_table(void **state) {
    (void)state;
    static char manual[1 << 16];
    FILE *file = fopen(TILE_MANUAL, "r");
    assert_non_null(file);
    assert_in_range(fread(manual, 1, sizeof manual, file), 1, sizeof manual - 1);
    fclose(file);

    char *wanted;
    size_t size;
    FILE *out = open_memstream(&wanted, &size);
    assert_non_null(out);
    print_table(out);
    fclose(out);
    if (!strstr(manual, wanted))
        fail_msg("%s does not have the table that test_tile_manual --print gives", TILE_MANUAL);
    free(wanted);
}

_Static_assert(COUNT_OF(table) == TR_OPCODE_COUNT, "every opcode has a row");

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--print") == 0) {
        print_table(stdout);
        return 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_manual_lists_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
