/* `cpu` takes every dtype that either chip has. A simulator holds a kernel to those of its own. */
#include "tile/chip.h"
#include "tile/refusal.h"

/* What each dtype converts to, on each chip. */
static const unsigned conversions[CHIP_COUNT][TR_U64 + 1] = {
    {[TR_F32] = BIT(TR_F32) | BIT(TR_F16) | BIT(TR_BF16) | BIT(TR_I32) | BIT(TR_I16),
     [TR_F16] = BIT(TR_F32) | BIT(TR_I32) | BIT(TR_I16) | BIT(TR_I8) | BIT(TR_U8),
     [TR_BF16] = BIT(TR_F32) | BIT(TR_I32),
     [TR_I32] = BIT(TR_F32) | BIT(TR_F16) | BIT(TR_I16),
     [TR_I16] = BIT(TR_F32) | BIT(TR_F16),
     [TR_I8] = BIT(TR_F16),
     [TR_U8] = BIT(TR_F16)},
    {[TR_F32] = BIT(TR_F32) | BIT(TR_F16) | BIT(TR_BF16) | BIT(TR_I32) | BIT(TR_I16),
     [TR_F16] = BIT(TR_F32) | BIT(TR_I32) | BIT(TR_I16) | BIT(TR_I8) | BIT(TR_U8),
     [TR_BF16] = BIT(TR_F32) | BIT(TR_F16) | BIT(TR_I32),
     [TR_I32] = BIT(TR_F32) | BIT(TR_I16) | BIT(TR_U8),
     [TR_I16] = BIT(TR_F32) | BIT(TR_F16) | BIT(TR_I32) | BIT(TR_U8),
     [TR_I8] = BIT(TR_F16) | BIT(TR_I32) | BIT(TR_I16),
     [TR_U8] = BIT(TR_F16)},
};

bool chip_converts(const chip_spec *chip, tr_dtype from, tr_dtype to) {
    return conversions[chip - chips][from] & BIT(to);
}

static void check_a2a3(tr_ctx *k, const tr_instruction *in, const decoded *d) {
    const operand_rule *operands = rule_of(in->opcode)->operands;
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (d->tiles[i] && LACKING_ON_A2A3(operands[i].dtypes) & BIT(d->operands[i].dtype))
            refuse(k, in, "a2a3 lacks it in %s", tr_dtype_name(d->operands[i].dtype));
    /* The device would test for equality instead, without a word. */
    if ((in->opcode == TR_TCMP || in->opcode == TR_TCMPS) && d->operands[1].dtype == TR_I32 &&
        in->mode != TR_EQ)
        refuse(k, in, "a2a3 lacks every comparison of i32 but TR_EQ");
}

void check_chip_limits(tr_ctx *k, const tr_instruction *in, const decoded *d) {
    const chip_spec *chip = local_memory_of(k)->chip ? local_memory_of(k)->chip : &chips[0];
    if (chip == &chips[0])
        check_a2a3(k, in, d);
    if (in->opcode != TR_TCVT)
        return;
    const tr_dtype to = d->operands[0].dtype, from = d->operands[1].dtype;
    if (!chip_converts(chip, from, to))
        refuse(k, in, "%s lacks a conversion from %s to %s", chip->name, tr_dtype_name(from),
               tr_dtype_name(to));
}
