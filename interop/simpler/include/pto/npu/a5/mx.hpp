/* a5's MX products: 8-bit and 4-bit floats with a scale for each 32 along k. The library knows
 * their tiles only as bytes, so the few instructions that take them translate on the way. */
#pragma once

#include <pto/common/pto_instr.hpp>

namespace pto {

/* Where the scales of an operand in L0A or L0B belong. */
template <class T> uint64_t GetScaleAddr(T *operand) { return (uint64_t)operand / 16; }

/* Scales lie in boxes of 16 lines (rows of a, or columns of b) by 2 groups. */
#define TR_SCALES(LAYOUT, lines, groups)                                                           \
    template <class T, int64_t Rows, int64_t Cols>                                                 \
    struct TileShape2D<T, Rows, Cols, Layout::LAYOUT> : Shape<> {                                  \
        TileShape2D(int64_t rows = Rows, int64_t cols = Cols)                                      \
            : Shape<>(1, (lines) / 16, (groups) / 2, 16, 2) {}                                     \
    };                                                                                             \
    template <class T, int64_t Rows, int64_t Cols>                                                 \
    struct BaseShape2D<T, Rows, Cols, Layout::LAYOUT> : Stride<> {                                 \
        BaseShape2D(int64_t rows = Rows, int64_t cols = Cols)                                      \
            : Stride<>(rows * cols, 16 * (groups), 32, 2, 1) {}                                    \
    };
TR_SCALES(MX_A_ZZ, rows, cols)
TR_SCALES(MX_B_NN, cols, rows)
#undef TR_SCALES

namespace detail {

template <class T> constexpr bool is_packed = std::is_same_v<typename T::DType, float4_e2m1x2_t>;
template <class T> constexpr bool holds_scales = std::is_same_v<typename T::DType, float8_e8m0_t>;

template <class T>
concept Mx = std::is_base_of_v<MxTile, T>;

struct Extent {
    int64_t rows, cols;
};

/* So many rows and columns of a tile, as those of its bytes. */
template <class T> Extent in_bytes(int64_t rows, int64_t cols) {
    if constexpr (!holds_scales<T>)
        return {rows, is_packed<T> ? (cols + 1) / 2 : cols};
    else if constexpr (T::isRowMajor)
        return {(rows + 15) / 16, (cols + 1) / 2 * 32};
    else
        return {(cols + 15) / 16, (rows + 1) / 2 * 32};
}

template <class T> AnyTile bytes_of(const T &tile) {
    static_assert(!is_packed<T> || T::Loc != TileType::Mat || T::SFractal != SLayout::ColMajor,
                  "tilerun lacks 4-bit tiles that are packed along their columns");
    const tr_pto_tile &t = tile.raw;
    const Extent all = in_bytes<T>(t.rows, t.cols), valid = in_bytes<T>(t.valid_rows, t.valid_cols);
    return {{t.buffer, TR_U8, is_packed<T> || holds_scales<T> ? TR_ROW_MAJOR : t.layout, all.rows,
             all.cols, t.address, valid.rows, valid.cols}};
}

template <class G> AnyGlobal global_bytes(const G &global) {
    tr_pto_view v = global.view;
    if constexpr (holds_scales<G>) {
        static_assert(G::layout == Layout::MX_A_ZZ || G::layout == Layout::MX_B_NN,
                      "tilerun lacks scales in any layout but MX_A_ZZ and MX_B_NN");
        v = tr_pto_make_view(v, TR_SHAPE(v.shape.dim[1], v.shape.dim[2] * 32),
                             TR_SHAPE(v.stride.dim[1], 1));
    } else if constexpr (is_packed<G>) {
        v.shape.dim[4] = (v.shape.dim[4] + 1) / 2;
        for (int d = 0; d < 4; d++)
            v.stride.dim[d] /= 2;
    }
    return {v};
}

template <class T>
constexpr tr_mx_format format_of = is_packed<T>                                       ? TR_E2M1
                                   : std::is_same_v<typename T::DType, float8_e5m2_t> ? TR_E5M2
                                                                                      : TR_E4M3;

template <class A, class As, class B, class Bs>
void multiply_mx(tr_opcode opcode, In c, const AnyTile *sums, A &a, As &a_scales, B &b,
                 Bs &b_scales, Site site) {
    const AnyTile bytes[] = {bytes_of(a), bytes_of(b), bytes_of(a_scales), bytes_of(b_scales)};
    tr_pto_instruction in = {opcode,
                             {&c.raw, &bytes[0].raw, &bytes[1].raw, &bytes[2].raw, &bytes[3].raw}};
    in.accumulator = sums ? &sums->raw : nullptr;
    in.mode = TR_MX_FORMATS(format_of<A>, format_of<B>);
    execute(in, site);
}

} // namespace detail

inline void TASSIGN(detail::MxTile &tile, int64_t address) { tile.raw.address = address; }

template <detail::Mx T, class G> void TLOAD(T &dst, G &src, detail::Site site = {}) {
    detail::transfer(TR_TLOAD, detail::bytes_of(dst), detail::global_bytes(src), site);
}

template <detail::Mx T, class G> void TSTORE(G &dst, T &src, detail::Site site = {}) {
    TSTORE(detail::global_bytes(dst), detail::bytes_of(src), site);
}

template <detail::Mx Dst, detail::Mx Src> void TMOV(Dst &dst, Src &src, detail::Site site = {}) {
    TMOV(detail::bytes_of(dst), detail::bytes_of(src), site);
}

template <detail::Mx Dst, detail::Mx Src>
void TEXTRACT(Dst &dst, Src &src, uint16_t row = 0, uint16_t col = 0, detail::Site site = {}) {
    const detail::Extent at = detail::in_bytes<Src>(row, col);
    TEXTRACT(detail::bytes_of(dst), detail::bytes_of(src), at.rows, at.cols, site);
}

/* With zeros, and in place. */
template <detail::Mx T> void TFILLPAD(T &dst, T &src, detail::Site site = {}) {
    const detail::AnyTile from = detail::bytes_of(src);
    detail::compute(TR_TFILLPAD, site, detail::bytes_of(dst), &from);
}

template <class C, class A, class As, class B, class Bs>
void TMATMUL_MX(C &c, A &a, As &a_scales, B &b, Bs &b_scales, detail::Site site = {}) {
    detail::multiply_mx(TR_TMATMUL_MX, c, nullptr, a, a_scales, b, b_scales, site);
}

template <class C, class A, class As, class B, detail::Mx Bs>
void TMATMUL_MX(C &c, C &sums, A &a, As &a_scales, B &b, Bs &b_scales, detail::Site site = {}) {
    detail::multiply_mx(TR_TMATMUL_MX_ACC, c, &sums, a, a_scales, b, b_scales, site);
}

} // namespace pto
