/* Tile and GlobalTensor. The templates only fill in a plain struct of the C library, and
 * instructions take that, so a kernel instantiates little and compiles quickly. */
#pragma once

#include <pto/common/constants.hpp>

namespace pto {
namespace detail {

struct AnyTile {
    tr_pto_tile raw;
};

/* A tile of small floats or their scales, which only the instructions of mx.hpp take. */
struct MxTile {
    tr_pto_tile raw;
};

struct AnyGlobal {
    tr_pto_view view;
    int64_t GetShape(int dim) const { return view.shape.dim[dim]; }
    int64_t GetStride(int dim) const { return view.stride.dim[dim]; }
};

/* Five numbers, from those of a type and those given at run time: either all five, or one for each
 * that is DYNAMIC. With none given, a DYNAMIC one is 1. */
inline void fill_in(int64_t *numbers, const int64_t *fixed, const int64_t *given, int count) {
    for (int d = 0, next = 0; d < TR_MAX_RANK; d++)
        numbers[d] = fixed[d] != DYNAMIC ? fixed[d]
                     : count == 0        ? 1
                                         : given[count == TR_MAX_RANK ? d : next++];
}

template <class T> T element(tr_opcode opcode, const AnyTile &tile, int64_t index, T x, Site site) {
    tr_pto_instruction in = {opcode, {&tile.raw}};
    in.col = index;
    if constexpr (std::is_integral_v<T>)
        return T(tr_pto_access(tr_scene_ctx(), &in, int64_t(x), site.text()));
    in.scalar = x;
    return T(tr_pto_execute(tr_scene_ctx(), &in, site.text()));
}

} // namespace detail

#define TR_FIVE_NUMBERS(Name, member)                                                              \
    template <int64_t A = DYNAMIC, int64_t B = DYNAMIC, int64_t C = DYNAMIC, int64_t D = DYNAMIC,  \
              int64_t E = DYNAMIC>                                                                 \
    struct Name {                                                                                  \
        static constexpr int64_t static##Name[] = {A, B, C, D, E};                                 \
        int64_t member[TR_MAX_RANK];                                                               \
        template <class... N, class = decltype((0, ..., int64_t(N())))> Name(N... n) {             \
            constexpr int count = sizeof...(N);                                                    \
            static_assert(count == 0 || count == TR_MAX_RANK ||                                    \
                              count == (A == DYNAMIC) + (B == DYNAMIC) + (C == DYNAMIC) +          \
                                           (D == DYNAMIC) + (E == DYNAMIC),                        \
                          "give all five numbers, or one for each that is DYNAMIC");               \
            const int64_t given[] = {int64_t(n)..., 0};                                            \
            detail::fill_in(member, static##Name, given, count);                                   \
        }                                                                                          \
    }
TR_FIVE_NUMBERS(Shape, shape);
TR_FIVE_NUMBERS(Stride, stride);
#undef TR_FIVE_NUMBERS

/* The shape and the strides of a whole matrix. */
template <class T, int64_t Rows, int64_t Cols, Layout = Layout::ND>
struct TileShape2D : Shape<1, 1, 1, Rows, Cols> {
    TileShape2D(int64_t rows = Rows, int64_t cols = Cols)
        : Shape<1, 1, 1, Rows, Cols>(1, 1, 1, rows, cols) {}
};

template <class T, int64_t Rows, int64_t Cols, Layout L = Layout::ND>
struct BaseShape2D : Stride<> {
    BaseShape2D(int64_t rows = Rows, int64_t cols = Cols)
        : Stride<>(rows * cols, rows * cols, rows * cols, L == Layout::DN ? 1 : cols,
                   L == Layout::DN ? rows : 1) {}
};

template <class Element, class Shape_, class Stride_, Layout Layout_ = Layout::ND>
struct GlobalTensor : detail::AnyGlobal {
    using Shape = Shape_;
    using Stride = Stride_;
    using DType = std::remove_cv_t<Element>;
    using RawDType = DType;
    static constexpr Layout layout = Layout_;
    static constexpr const int64_t *staticShape = Shape::staticShape;
    static constexpr const int64_t *staticStride = Stride::staticStride;

    GlobalTensor(const DType *data = nullptr, const Shape &shape = {}, const Stride &stride = {}) {
        view = {0, 0, {TR_MAX_RANK}, {TR_MAX_RANK}, (void *)data, detail::dtype_of<DType>};
        __builtin_memcpy(view.shape.dim, shape.shape, sizeof shape.shape);
        __builtin_memcpy(view.stride.dim, stride.stride, sizeof stride.stride);
        /* The device moves whole rows, or columns, whatever their own stride says. */
        view.stride.dim[layout == Layout::DN ? 3 : 4] = 1;
    }

    using AnyGlobal::GetShape;
    using AnyGlobal::GetStride;
    template <int Dim> static constexpr int64_t GetShape() { return staticShape[Dim]; }
    template <int Dim> static constexpr int64_t GetStride() { return staticStride[Dim]; }
    DType *data() const { return (DType *)view.base; }
    void SetAddr(DType *data) { view.base = data; }
};

template <TileType Loc_, class Element, int Rows_, int Cols_, BLayout BFractal_ = BLayout::RowMajor,
          int ValidRow_ = Rows_, int ValidCol_ = Cols_, SLayout SFractal_ = SLayout::NoneBox,
          int SFractalSize_ = TileConfig::fractalABSize, PadValue PadVal_ = PadValue::Null,
          CompactMode Compact_ = CompactMode::Null>
struct Tile : std::conditional_t<detail::is_small_float<Element>, detail::MxTile, detail::AnyTile> {
    using DType = Element;
    static constexpr TileType Loc = Loc_;
    static constexpr int Rows = Rows_, Cols = Cols_, Numel = Rows * Cols;
    static constexpr int ValidRow = ValidRow_, ValidCol = ValidCol_;
    static constexpr BLayout BFractal = BFractal_;
    static constexpr SLayout SFractal = SFractal_;
    static constexpr int SFractalSize = SFractalSize_;
    static constexpr PadValue PadVal = PadVal_;
    static constexpr CompactMode Compact = Compact_;
    static constexpr bool isRowMajor = BFractal == BLayout::RowMajor;
    static constexpr bool isBoxedLayout = SFractal != SLayout::NoneBox;
    static constexpr int RowStride = isRowMajor ? Cols : 1, ColStride = isRowMajor ? 1 : Rows;
    static_assert(ValidRow <= Rows && ValidCol <= Cols, "the valid region must fit the tile");

    /* It takes the sides of the valid region that are DYNAMIC. A tile of fractals is kept whole in
     * the orientation of one fractal, so that it still aliases its transpose. */
    Tile(unsigned first = 0, unsigned second = 0) {
        constexpr bool by_columns = isBoxedLayout ? SFractal == SLayout::ColMajor : !isRowMajor;
        this->raw = {tr_buffer(Loc),
                     detail::dtype_of<DType>,
                     by_columns ? TR_COLUMN_MAJOR : TR_ROW_MAJOR,
                     Rows,
                     Cols,
                     TR_PTO_NO_ADDRESS,
                     ValidRow == DYNAMIC ? int(first) : ValidRow,
                     ValidCol == DYNAMIC ? int(ValidRow == DYNAMIC ? second : first) : ValidCol};
    }

    template <int N = ValidRow> static constexpr std::enable_if_t<N != DYNAMIC, int> GetValidRow() {
        return N;
    }
    template <int N = ValidCol> static constexpr std::enable_if_t<N != DYNAMIC, int> GetValidCol() {
        return N;
    }
    template <int N = ValidRow> std::enable_if_t<N == DYNAMIC, int> GetValidRow() const {
        return this->raw.valid_rows;
    }
    template <int N = ValidCol> std::enable_if_t<N == DYNAMIC, int> GetValidCol() const {
        return this->raw.valid_cols;
    }
    void SetValidRow(int rows) { this->raw.valid_rows = rows; }
    void SetValidCol(int cols) { this->raw.valid_cols = cols; }
    void SetValidShape(int rows, int cols) {
        this->raw.valid_rows = rows, this->raw.valid_cols = cols;
    }

    DType GetValue(uint32_t index, detail::Site site = {}) const {
        return detail::element(TR_TGETVAL, *this, index, DType(), site);
    }
    void SetValue(uint32_t index, DType x, detail::Site site = {}) {
        detail::element(TR_TSETVAL, *this, index, x, site);
    }

    /* As on the device, an address in the tile's buffer. It can be passed to TASSIGN, but not
     * followed. */
    DType *data() const { return (DType *)this->raw.address; }
};

#ifdef PTO_NPU_ARCH_A5
#define TR_LEFT_BOXES ColMajor
#else
#define TR_LEFT_BOXES RowMajor
#endif
#define TR_CUBE_TILE(Name, place, boxes, within, size, compact)                                    \
    template <class T, int Rows, int Cols, int ValidRow = Rows, int ValidCol = Cols>               \
    using Name = Tile<TileType::place, T, Rows, Cols, BLayout::boxes, ValidRow, ValidCol,          \
                      SLayout::within, TileConfig::size, PadValue::Null, CompactMode::compact>
TR_CUBE_TILE(TileLeft, Left, TR_LEFT_BOXES, RowMajor, fractalABSize, Null);
TR_CUBE_TILE(TileLeftCompact, Left, TR_LEFT_BOXES, RowMajor, fractalABSize, Normal);
TR_CUBE_TILE(TileRight, Right, RowMajor, ColMajor, fractalABSize, Null);
TR_CUBE_TILE(TileRightCompact, Right, RowMajor, ColMajor, fractalABSize, Normal);
TR_CUBE_TILE(TileAcc, Acc, ColMajor, RowMajor, fractalCSize, Null);
TR_CUBE_TILE(TileAccCompact, Acc, ColMajor, RowMajor, fractalCSize, Normal);
TR_CUBE_TILE(TileLeftScale, ScaleLeft, RowMajor, RowMajor, fractalMxSize, Null);
TR_CUBE_TILE(TileRightScale, ScaleRight, ColMajor, ColMajor, fractalMxSize, Null);
#undef TR_CUBE_TILE
#undef TR_LEFT_BOXES

template <class T> constexpr bool is_tile_data_v = std::is_base_of_v<detail::AnyTile, T>;
template <class T> constexpr bool is_global_data_v = std::is_base_of_v<detail::AnyGlobal, T>;

} // namespace pto
