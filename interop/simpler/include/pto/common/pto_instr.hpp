/* The instructions. Most are templates only because callers may name their operands' types. */
#pragma once

#include <pto/common/pto_tile.hpp>
#include <pto/npu/builtins.hpp>

namespace pto {
namespace detail {

using In = const AnyTile &;
using Global = const AnyGlobal &;

inline void execute(const tr_pto_instruction &in, Site site) {
    tr_pto_execute(tr_scene_ctx(), &in, site.text());
}

inline void compute(tr_opcode opcode, Site site, In to, const AnyTile *a,
                    const AnyTile *b = nullptr, const AnyTile *scratch = nullptr, double scalar = 0,
                    int mode = 0) {
    tr_pto_instruction in = {opcode, {&to.raw, a ? &a->raw : nullptr, b ? &b->raw : nullptr}};
    in.scratch = scratch ? &scratch->raw : nullptr;
    in.scalar = scalar;
    in.mode = mode;
    execute(in, site);
}

inline void transfer(tr_opcode opcode, In tile, Global global, Site site) {
    execute({opcode, {&tile.raw}, &global.view}, site);
}

/* An infinity becomes an integer dtype's last value. */
constexpr double padding(PadValue pad) {
    if (pad >= PadValue::CustomBase)
        return __builtin_bit_cast(float, uint32_t(pad));
    return pad == PadValue::Max ? __builtin_inf() : pad == PadValue::Min ? -__builtin_inf() : 0;
}

} // namespace detail

#define TR_ANY template <class...> void
#define TR_IN detail::In
#define TR_SITE detail::Site site = {}

/* ---- Placing ---- */

TR_ANY TASSIGN(detail::AnyTile &tile, int64_t address) { tile.raw.address = address; }
template <size_t Address> void TASSIGN(detail::AnyTile &tile) { tile.raw.address = Address; }
TR_ANY TASSIGN(detail::AnyGlobal &global, void *data) { global.view.base = data; }

TR_ANY TRESHAPE(detail::AnyTile &dst, TR_IN src) { dst.raw.address = src.raw.address; }

/* ---- Copies ---- */

template <class Dst, class...>
std::enable_if_t<is_tile_data_v<Dst>> TLOAD(const Dst &dst, detail::Global src, TR_SITE) {
    tr_pto_instruction in = {TR_TLOAD, {&dst.raw}, &src.view};
    in.scalar = detail::padding(Dst::PadVal);
    in.mode = Dst::PadVal != PadValue::Null && !Dst::isBoxedLayout ? TR_PTO_PADDED : 0;
    detail::execute(in, site);
}

TR_ANY TPREFETCH(TR_IN dst, detail::Global src, TR_SITE) {
    detail::transfer(TR_TLOAD, dst, src, site);
}

template <class = void, class = void, AtomicType Atomic = AtomicType::AtomicNone>
void TSTORE(detail::Global dst, TR_IN src, TR_SITE) {
    detail::transfer(Atomic == AtomicType::AtomicAdd ? TR_TSTORE_ADD : TR_TSTORE, src, dst, site);
}

TR_ANY TMOV(TR_IN dst, TR_IN src, TR_SITE) { detail::compute(TR_TMOV, site, dst, &src); }

TR_ANY TEXTRACT(TR_IN dst, TR_IN src, uint16_t row = 0, uint16_t col = 0, TR_SITE) {
    detail::execute({TR_TEXTRACT, {&dst.raw, &src.raw}, nullptr, nullptr, row, col}, site);
}

/* ---- Products ---- */

#define TR_PRODUCTS(NAME)                                                                          \
    TR_ANY NAME(TR_IN c, TR_IN a, TR_IN b, TR_SITE) {                                              \
        detail::compute(TR_TMATMUL, site, c, &a, &b);                                              \
    }                                                                                              \
    TR_ANY NAME##_ACC(TR_IN c, TR_IN sums, TR_IN a, TR_IN b, TR_SITE) {                            \
        detail::execute({TR_TMATMUL_ACC, {&c.raw, &a.raw, &b.raw}, nullptr, &sums.raw}, site);     \
    }                                                                                              \
    TR_ANY NAME##_BIAS(TR_IN c, TR_IN a, TR_IN b, TR_IN bias, TR_SITE) {                           \
        detail::execute({TR_TMATMUL_BIAS, {&c.raw, &a.raw, &b.raw, &bias.raw}}, site);             \
    }
TR_PRODUCTS(TMATMUL)
TR_PRODUCTS(TGEMV)
TR_ANY TMATMUL_ACC(TR_IN c, TR_IN a, TR_IN b, TR_SITE) { TMATMUL_ACC(c, c, a, b, site); }

/* ---- Instructions that are a row of the table by the same name ---- */

#define TR_PRECISE template <Precision = Precision::DEFAULT, class...> void
#define TR_UNARY(head, NAME)                                                                       \
    head NAME(TR_IN dst, TR_IN src, TR_SITE) { detail::compute(TR_##NAME, site, dst, &src); }
#define TR_BINARY(head, NAME)                                                                      \
    head NAME(TR_IN dst, TR_IN a, TR_IN b, TR_SITE) {                                              \
        detail::compute(TR_##NAME, site, dst, &a, &b);                                             \
    }
#define TR_UNARY_WITH_SCRATCH(head, NAME)                                                          \
    head NAME(TR_IN dst, TR_IN src, TR_IN tmp, TR_SITE) {                                          \
        detail::compute(TR_##NAME, site, dst, &src, nullptr, &tmp);                                \
    }
#define TR_BINARY_WITH_SCRATCH(head, NAME)                                                         \
    head NAME(TR_IN dst, TR_IN a, TR_IN b, TR_IN tmp, TR_SITE) {                                   \
        detail::compute(TR_##NAME, site, dst, &a, &b, &tmp);                                       \
    }
#define TR_WITH_SCALAR(NAME)                                                                       \
    template <class Dst, class...>                                                                 \
    void NAME(Dst &dst, TR_IN src, typename Dst::DType x, TR_SITE) {                               \
        detail::compute(TR_##NAME, site, dst, &src, nullptr, nullptr, x);                          \
    }

TR_BINARY(TR_ANY, TADD)
TR_BINARY(TR_ANY, TSUB)
TR_BINARY(TR_ANY, TMUL)
TR_BINARY(TR_PRECISE, TDIV)
TR_BINARY(TR_ANY, TMAX)
TR_BINARY(TR_ANY, TMIN)

TR_UNARY(TR_ANY, TNEG)
TR_UNARY(TR_ANY, TABS)
TR_UNARY(TR_PRECISE, TEXP)
TR_UNARY(TR_PRECISE, TLOG)
TR_UNARY(TR_PRECISE, TSQRT)
TR_UNARY(TR_PRECISE, TRECIP)
TR_UNARY(TR_PRECISE, TRSQRT)
TR_UNARY_WITH_SCRATCH(TR_PRECISE, TRSQRT)

TR_WITH_SCALAR(TADDS)
TR_WITH_SCALAR(TSUBS)
TR_WITH_SCALAR(TMULS)
TR_WITH_SCALAR(TMAXS)
TR_WITH_SCALAR(TMINS)

TR_UNARY_WITH_SCRATCH(TR_ANY, TROWSUM)
TR_UNARY_WITH_SCRATCH(TR_ANY, TROWMAX)
TR_UNARY_WITH_SCRATCH(TR_ANY, TROWMIN)
TR_UNARY(TR_ANY, TCOLSUM)
TR_UNARY(TR_ANY, TCOLMAX)
TR_UNARY(TR_ANY, TCOLMIN)

TR_UNARY(TR_ANY, TROWEXPAND)
TR_BINARY(TR_ANY, TROWEXPANDADD)
TR_BINARY(TR_ANY, TROWEXPANDSUB)
TR_BINARY(TR_ANY, TROWEXPANDMUL)
TR_BINARY(TR_PRECISE, TROWEXPANDDIV)
TR_BINARY_WITH_SCRATCH(TR_ANY, TROWEXPANDADD)
TR_BINARY_WITH_SCRATCH(TR_ANY, TROWEXPANDSUB)
TR_BINARY_WITH_SCRATCH(TR_ANY, TROWEXPANDMUL)
TR_BINARY_WITH_SCRATCH(TR_PRECISE, TROWEXPANDDIV)

TR_UNARY(TR_ANY, TCOLEXPAND)
TR_BINARY(TR_ANY, TCOLEXPANDADD)
TR_BINARY(TR_ANY, TCOLEXPANDSUB)
TR_BINARY(TR_ANY, TCOLEXPANDMUL)
TR_BINARY(TR_PRECISE, TCOLEXPANDDIV)

TR_UNARY_WITH_SCRATCH(TR_ANY, TTRANS)
TR_BINARY(TR_ANY, TCONCAT)
TR_BINARY_WITH_SCRATCH(TR_ANY, TGATHER)
TR_BINARY(TR_ANY, TSORT32)
TR_BINARY_WITH_SCRATCH(TR_ANY, TSORT32)

/* ---- Instructions with operands of their own ---- */

template <Precision = Precision::DEFAULT, class Dst, class...>
void TDIVS(Dst &dst, TR_IN src, typename Dst::DType x, TR_SITE) {
    detail::compute(TR_TDIVS, site, dst, &src, nullptr, nullptr, x);
}

template <Precision = Precision::DEFAULT, class Dst, class...>
void TDIVS(Dst &dst, typename Dst::DType x, TR_IN src, TR_SITE) {
    detail::compute(TR_TRDIVS, site, dst, &src, nullptr, nullptr, x);
}

TR_ANY TRELU(TR_IN dst, TR_IN src, TR_SITE) { detail::compute(TR_TMAXS, site, dst, &src); }

TR_ANY TCOLSUM(TR_IN dst, TR_IN src, TR_IN tmp, bool /* the order of a sum */, TR_SITE) {
    detail::compute(TR_TCOLSUM, site, dst, &src, nullptr, &tmp);
}

/* These are the plain instructions, as long as no source falls short of the result. */
#define TR_PARTIAL(NAME)                                                                           \
    TR_ANY TPART##NAME(TR_IN dst, TR_IN a, TR_IN b, TR_SITE) {                                     \
        if (!tr_pto_covers(&a.raw, &dst.raw) || !tr_pto_covers(&b.raw, &dst.raw))                  \
            tr_fail(tr_scene_ctx(), "%s: tilerun lacks TPART" #NAME " of a smaller source",        \
                    site.text());                                                                  \
        T##NAME(dst, a, b, site);                                                                  \
    }
TR_PARTIAL(ADD)
TR_PARTIAL(MUL)
TR_PARTIAL(MAX)
TR_PARTIAL(MIN)

/* The device too subtracts, waits, and exponentiates in place. */
#define TR_EXP_OF_DIFFERENCE(NAME)                                                                 \
    TR_ANY NAME##EXPDIF(TR_IN dst, TR_IN a, TR_IN b, TR_SITE) {                                    \
        NAME##SUB(dst, a, b, site);                                                                \
        pipe_barrier(PIPE_V, site);                                                                \
        TEXP(dst, dst, site);                                                                      \
    }
TR_EXP_OF_DIFFERENCE(TROWEXPAND)
TR_EXP_OF_DIFFERENCE(TCOLEXPAND)

template <class Dst> void TEXPANDS(Dst &dst, typename Dst::DType x, TR_SITE) {
    detail::compute(TR_TEXPANDS, site, dst, nullptr, nullptr, nullptr, x);
}

template <class Dst, class T, int Descending> void TCI(TR_IN dst, T start, TR_SITE) {
    detail::compute(TR_TCI, site, dst, nullptr, nullptr, nullptr, start, Descending ? -1 : 1);
}

template <class Dst, class Tmp, class T, int Descending>
void TCI(TR_IN dst, T start, TR_IN tmp, TR_SITE) {
    detail::compute(TR_TCI_VECTOR, site, dst, nullptr, nullptr, &tmp, start, Descending ? -1 : 1);
}

template <class = void, class = void, MaskPattern Pattern = MaskPattern::P1111>
void TGATHER(TR_IN dst, TR_IN src, TR_SITE) {
    constexpr int first[] = {0, 0, 1, 0, 1, 2, 3, 0}, step[] = {0, 2, 2, 4, 4, 4, 4, 1};
    tr_pto_instruction in = {TR_TGATHER_MASK, {&dst.raw, &src.raw}};
    in.col = first[int(Pattern)];
    in.mode = step[int(Pattern)];
    detail::execute(in, site);
}

TR_ANY TPRINT(TR_IN src, TR_SITE) { tr_pto_print(tr_scene_ctx(), &src.raw, site.text()); }

/* ---- Conversions ---- */

namespace detail {

inline void convert(In dst, In src, const AnyTile *tmp, RoundMode mode, bool wraps, Site site) {
    compute(TR_TCVT, site, dst, &src, nullptr, tmp, 0, int(mode) | (wraps ? TR_WRAPPING : 0));
}

/* Unless told otherwise, conversions to narrow integers wrap round, as PyTorch's do. */
inline bool wraps_by_default(In dst, In src) {
    const tr_dtype to = dst.raw.dtype;
    return to == TR_I16 || (src.raw.dtype == TR_F16 && (to == TR_I8 || to == TR_U8));
}

} // namespace detail

#define TR_CONVERSION template <bool = true, class...> void TCVT
TR_CONVERSION(TR_IN dst, TR_IN src, RoundMode mode, TR_SITE) {
    detail::convert(dst, src, nullptr, mode, detail::wraps_by_default(dst, src), site);
}
TR_CONVERSION(TR_IN dst, TR_IN src, TR_IN tmp, RoundMode mode, TR_SITE) {
    detail::convert(dst, src, &tmp, mode, detail::wraps_by_default(dst, src), site);
}
TR_CONVERSION(TR_IN dst, TR_IN src, RoundMode mode, SaturationMode saturation, TR_SITE) {
    detail::convert(dst, src, nullptr, mode, saturation == SaturationMode::OFF, site);
}
TR_CONVERSION(TR_IN dst, TR_IN src, TR_IN tmp, RoundMode mode, SaturationMode saturation, TR_SITE) {
    detail::convert(dst, src, &tmp, mode, saturation == SaturationMode::OFF, site);
}

/* ---- Masks ---- */

namespace detail {
constexpr tr_compare comparisons[] = {TR_EQ, TR_NE, TR_LT, TR_LE, TR_GT, TR_GE}; /* by CmpMode */
}

TR_ANY TCMP(TR_IN mask, TR_IN a, TR_IN b, CmpMode mode, TR_SITE) {
    detail::compute(TR_TCMP, site, mask, &a, &b, nullptr, 0, detail::comparisons[int(mode)]);
}

template <class Mask, class Src>
void TCMPS(Mask &mask, Src &src, typename Src::DType x, CmpMode mode, TR_SITE) {
    detail::compute(TR_TCMPS, site, mask, &src, nullptr, nullptr, x,
                    detail::comparisons[int(mode)]);
}

TR_ANY TSEL(TR_IN dst, TR_IN mask, TR_IN a, TR_IN b, TR_IN tmp, TR_SITE) {
    tr_pto_instruction in = {TR_TSEL, {&dst.raw, &mask.raw, &a.raw, &b.raw}};
    in.scratch = &tmp.raw;
    detail::execute(in, site);
}

template <class Dst, class...>
void TSELS(Dst &dst, TR_IN mask, TR_IN src, TR_IN tmp, typename Dst::DType x, TR_SITE) {
    detail::compute(TR_TSELS, site, dst, &mask, &src, &tmp, x);
}

/* ---- Padding ---- */

template <TFillPadMode = TFillPadMode::Normal, class Dst, class...>
void TFILLPAD(Dst &dst, TR_IN src, TR_SITE) {
    static_assert(Dst::PadVal != PadValue::Null || Dst::Loc == TileType::Mat,
                  "the type of TFILLPAD's result must have a PadValue");
    constexpr double x = detail::padding(Dst::PadVal);
    detail::compute(TR_TFILLPAD, site, dst, &src, nullptr, nullptr, x);
}
template <class Dst, class...> void TFILLPAD_INPLACE(Dst &dst, TR_IN src, TR_SITE) {
    TFILLPAD(dst, src, site);
}
template <class Dst, class...> void TFILLPAD_EXPAND(Dst &dst, TR_IN src, TR_SITE) {
    TFILLPAD(dst, src, site);
}

/* ---- Merging ---- */

/* Only a merge that stops at the first exhausted list would fill it in. */
struct MrgSortExecutedNumList {
    uint16_t mrgSortList0, mrgSortList1, mrgSortList2, mrgSortList3;
};

namespace detail {

template <bool Exhausted>
void merge(In dst, In tmp, In a, In b, const AnyTile *c, const AnyTile *d, Site site) {
    static_assert(!Exhausted, "tilerun lacks the TMRGSORT that stops when a list is exhausted");
    tr_pto_instruction in = {
        TR_TMRGSORT_LISTS,
        {&dst.raw, &a.raw, &b.raw, c ? &c->raw : nullptr, d ? &d->raw : nullptr}};
    in.scratch = &tmp.raw;
    execute(in, site);
}

} // namespace detail

TR_ANY TMRGSORT(TR_IN dst, TR_IN src, uint32_t run, TR_SITE) {
    detail::compute(TR_TMRGSORT, site, dst, &src, nullptr, nullptr, 0, int(run));
}
template <class, class, class, class, bool Exhausted>
void TMRGSORT(TR_IN dst, MrgSortExecutedNumList &, TR_IN tmp, TR_IN a, TR_IN b, TR_SITE) {
    detail::merge<Exhausted>(dst, tmp, a, b, nullptr, nullptr, site);
}
template <class, class, class, class, class, bool Exhausted>
void TMRGSORT(TR_IN dst, MrgSortExecutedNumList &, TR_IN tmp, TR_IN a, TR_IN b, TR_IN c, TR_SITE) {
    detail::merge<Exhausted>(dst, tmp, a, b, &c, nullptr, site);
}
template <class, class, class, class, class, class, bool Exhausted>
void TMRGSORT(TR_IN dst, MrgSortExecutedNumList &, TR_IN tmp, TR_IN a, TR_IN b, TR_IN c, TR_IN d,
              TR_SITE) {
    detail::merge<Exhausted>(dst, tmp, a, b, &c, &d, site);
}

#undef TR_ANY
#undef TR_BINARY
#undef TR_BINARY_WITH_SCRATCH
#undef TR_CONVERSION
#undef TR_EXP_OF_DIFFERENCE
#undef TR_IN
#undef TR_PARTIAL
#undef TR_PRECISE
#undef TR_PRODUCTS
#undef TR_SITE
#undef TR_UNARY
#undef TR_UNARY_WITH_SCRATCH
#undef TR_WITH_SCALAR

} // namespace pto
