/* A task's predicate, decided on the device as exactly as on the host. */
#ifndef TILERUN_DEVICE_PREDICATE_H
#define TILERUN_DEVICE_PREDICATE_H

#include <tilerun/device/context.h>

typedef enum tr_dev_order { TR_DEV_BELOW, TR_DEV_EQUAL, TR_DEV_ABOVE, TR_DEV_NAN } tr_dev_order;

TR_DEV_FN tr_dev_order tr_dev_order_integers(int64_t a, int64_t b) {
    return a < b ? TR_DEV_BELOW : a > b ? TR_DEV_ABOVE : TR_DEV_EQUAL;
}

/* A double cannot hold every int64_t, so the whole parts are compared as integers. */
TR_DEV_FN tr_dev_order tr_dev_order_real(double a, int64_t b) {
    if (a >= 0x1p63)
        return TR_DEV_ABOVE;
    if (!(a >= -0x1p63))
        return a < 0 ? TR_DEV_BELOW : TR_DEV_NAN;
    const int64_t whole = (int64_t)a;
    if (whole != b)
        return tr_dev_order_integers(whole, b);
    return a < (double)whole ? TR_DEV_BELOW : a > (double)whole ? TR_DEV_ABOVE : TR_DEV_EQUAL;
}

TR_DEV_FN float tr_dev_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TR_DEV_FN float tr_dev_float_of_f16(uint32_t bits) {
    const uint32_t sign = (bits & 0x8000) << 16, exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 0)
        return (float)fraction * (sign ? -0x1p-24F : 0x1p-24F);
    return tr_dev_float_of_bits(sign | (exponent == 31 ? 255 : exponent + 112) << 23 |
                                fraction << 13);
}

TR_DEV_FN tr_dev_order tr_dev_order_element(const tr_tensor *element, int64_t value) {
    const int size = (int)tr_dev_dtype_size(element->dtype), spare = 64 - 8 * size;
    uint64_t bits = 0;
    for (int i = 0; i < size; i++) /* it need not be aligned */
        bits |= (uint64_t)((const uint8_t *)element->data)[i] << 8 * i;
    double real;
    switch (element->dtype) {
    case TR_F16:
        return tr_dev_order_real(tr_dev_float_of_f16((uint32_t)bits), value);
    case TR_BF16:
    case TR_F32:
        return tr_dev_order_real(tr_dev_float_of_bits((uint32_t)(bits << spare >> 32)), value);
    case TR_F64:
        memcpy(&real, &bits, sizeof real);
        return tr_dev_order_real(real, value);
    default:
        if (element->dtype < TR_U8)
            return tr_dev_order_integers((int64_t)(bits << spare) >> spare, value);
        return bits > INT64_MAX ? TR_DEV_ABOVE : tr_dev_order_integers((int64_t)bits, value);
    }
}

TR_DEV_COLD bool tr_dev_predicate_holds(const tr_dev *k) {
    const tr_dev_arg *value = tr_dev_arg_at(k, k->arg_count + 1);
    const tr_dev_order order = tr_dev_order_element(tr_dev_view_at(k, k->arg_count), value->value);
    const uint32_t compare = value->detail;
    if (order == TR_DEV_EQUAL)
        return compare == TR_EQ || compare == TR_GE || compare == TR_LE;
    return compare == TR_NE || (order == TR_DEV_BELOW && (compare == TR_LT || compare == TR_LE)) ||
           (order == TR_DEV_ABOVE && (compare == TR_GT || compare == TR_GE));
}

#endif
