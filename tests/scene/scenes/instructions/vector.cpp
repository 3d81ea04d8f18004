/* Every vector instruction. Each result goes to the next 16x64 plane of `out`. */
#include "kernel.hpp"

#include <initializer_list>

namespace {

using Plane = Vec<float, 16, 64>;
using Column = Tile<TileType::Vec, float, 16, 1, BLayout::ColMajor>;
using Row = Vec<float, 1, 64>;

struct Bench {
    float *x, *out;
    Plane a = placed<Plane>(0x0000), b = placed<Plane>(0x1000), r = placed<Plane>(0x2000);
    Plane tmp = placed<Plane>(0x3000);
    Column column = placed<Column>(0x4000);
    Row row = placed<Row>(0x4100);

    template <class T> void keep(T &tile) {
        pipe_barrier(PIPE_ALL);
        STEP(TSTORE(rows_at(out, tile.GetValidRow(), tile.GetValidCol(), 64), tile));
        out += Plane::Numel;
    }

    void elementwise();
    void reductions();
    void repeating();
    void ragged();
    void integers();
    void arranging();
    void sorting();
    void by_indices();
};

#define KEEP(NAME, to, ...) (NAME(to __VA_OPT__(, ) __VA_ARGS__), keep(to))

void Bench::elementwise() {
    KEEP(TADD, r, a, b);
    KEEP(TSUB, r, a, b);
    KEEP(TMUL, r, a, b);
    KEEP(TDIV<DivAlgorithm::HIGH_PRECISION>, r, a, b);
    KEEP(TMAX, r, a, b);
    KEEP(TMIN, r, a, b);
    KEEP(TPARTADD, r, a, b);
    KEEP(TNEG, r, a);
    KEEP(TABS, r, a);
    KEEP(TRELU, r, a);
    KEEP(TEXP, r, a);
    KEEP(TLOG, r, b);
    KEEP(TSQRT, r, b);
    KEEP(TRSQRT, r, b, tmp);
    KEEP(TRECIP, r, b);
    KEEP(TADDS, r, a, 2);
    KEEP(TSUBS, r, a, 2);
    KEEP(TMULS, r, a, bfloat16_t(1.5));
    KEEP(TDIVS, r, a, half(2));
    KEEP(TDIVS, r, 2, b);
    KEEP(TMAXS, r, a, 0.5F);
    KEEP(TMINS, r, a, 0.5F);
    auto mask = placed<Tile<TileType::Vec, uint8_t, 16, 32, BLayout::RowMajor, 16, 8>>(0x5000);
    STEP(TCMP(mask, a, b, CmpMode::LT));
    KEEP(TSEL, r, mask, a, b, tmp);
    STEP(TCMPS(mask, a, 0, CmpMode::GE));
    KEEP(TSELS, r, mask, b, tmp, -1);
}

void Bench::reductions() {
    KEEP(TROWMAX, column, a, tmp);
    KEEP(TROWMIN, column, a, tmp);
    KEEP(TROWSUM, column, b, tmp);
    KEEP(TROWEXPAND, r, column);
    KEEP(TROWEXPANDADD, r, a, column);
    KEEP(TROWEXPANDSUB, r, a, column, tmp);
    KEEP(TROWEXPANDMUL, r, a, column);
    KEEP(TROWEXPANDDIV, r, a, column);
    KEEP(TCOLMIN, row, a);
    KEEP(TCOLSUM, row, a, tmp, true);
    KEEP(TCOLMAX, row, b);
    KEEP(TCOLEXPAND, r, row);
    KEEP(TCOLEXPANDADD, r, a, row);
    KEEP(TCOLEXPANDSUB, r, a, row);
    KEEP(TCOLEXPANDMUL, r, a, row);
    KEEP(TCOLEXPANDDIV, r, a, row);
    KEEP(TCOLEXPANDEXPDIF, r, a, row);
}

/* Blocks of 32 bytes, and the source to repeat in first place. */
void Bench::repeating() {
    auto blocks = placed<Vec<float, 16, 8>>(0x5000);
    STEP(TEXTRACT(blocks, b, 0, 8));
    KEEP(TROWEXPANDMUL, r, a, blocks);
    KEEP(TROWEXPANDSUB, r, blocks, a);
    KEEP(TROWEXPANDADD, r, column, a);
    auto top_of_b = placed<Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, 1, 64>>(0x1000);
    KEEP(TCOLEXPANDMUL, r, top_of_b, a);
}

void Bench::ragged() {
    auto corner = placed<Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, 5, 9,
                              SLayout::NoneBox, 512, PadValueCustom(-7)>>(0x2000);
    auto by_columns = placed<Tile<TileType::Vec, float, 16, 1, BLayout::ColMajor, 3, 1,
                                  SLayout::NoneBox, 512, PadValue::Zero>>(0x4000);
    STEP(TMOV(r, b));
    TLOAD(corner, rows_at(x, 5, 9, 64));
    order(PIPE_MTE2, PIPE_V); /* which is enough for the padding too */
    KEEP(TABS, r, r);
    TLOAD(by_columns, rows_at(x, 3, 1, 1));
    keep(column);
    STEP(TMOV(tmp, a));
    KEEP(TMOV, tmp, corner);

    auto wide = placed<Tile<TileType::Vec, int64_t, 1, 4, BLayout::RowMajor, 1, 3, SLayout::NoneBox,
                            512, PadValue::Zero>>(0x5000);
    STEP(TLOAD(wide, rows_at(reinterpret_cast<int64_t *>(x), 1, 3, 3)));
    always_assert(wide.GetValue(3) == 0);
    const int64_t large = -(int64_t(1) << 60) + 1;
    wide.SetValue(3, large);
    always_assert(wide.GetValue(3) == large);
    pipe_barrier(PIPE_ALL);
}

void Bench::integers() {
    auto whole = placed<Vec<int32_t, 16, 64>>(0x5000);
    auto narrow = placed<Vec<int16_t, 16, 64>>(0x6000);
    for (const RoundMode mode : {RoundMode::CAST_FLOOR, RoundMode::CAST_CEIL}) {
        STEP(TCVT(whole, a, mode));
        KEEP(TCVT, r, whole, RoundMode::CAST_NONE);
    }
    STEP(TMULS(whole, whole, 30000));
    STEP(TCVT(narrow, whole, RoundMode::CAST_NONE));
    KEEP(TCVT, r, narrow, RoundMode::CAST_NONE);
    STEP(TCVT(narrow, whole, RoundMode::CAST_NONE, SaturationMode::ON));
    KEEP(TCVT, r, narrow, RoundMode::CAST_NONE);

    auto indices = placed<Vec<int32_t, 1, 64>>(0x5000);
    STEP(TCI<decltype(indices), int32_t, 1>(indices, 200));
    KEEP(TGATHER, row, a, indices, tmp);
}

void Bench::arranging() {
    using Ragged = Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, DYNAMIC, DYNAMIC>;
    using Padded = Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, 16, 64, SLayout::NoneBox,
                        512, PadValueCustom(-7)>;
    const Ragged corner = placed(0, Ragged(5, 9));
    auto padded = placed<Padded>(0x2000);
    KEEP(TFILLPAD, padded, corner);

    auto square = placed<Vec<float, 16, 16>>(0x5000), turned = placed<Vec<float, 16, 16>>(0x6000);
    auto half_plane = placed<Vec<float, 16, 32>>(0x7000);
    KEEP(TEXTRACT, square, a, 0, 24);
    KEEP(TTRANS, turned, square, tmp);
    KEEP(TCONCAT, half_plane, square, turned);
    STEP(TGATHER<decltype(half_plane), Plane, MaskPattern::P1010>(half_plane, a));
    keep(half_plane);
    KEEP(TRESHAPE, square, a);

    STEP(TEXPANDS(r, 4));
    r.SetValue(65, a.GetValue(130));
    order(PIPE_S, PIPE_MTE3);
    keep(r);
    auto last = rows_at(out - Plane::Numel, 16, 64, 64);
    STEP(TSTORE<Plane, decltype(last), AtomicType::AtomicAdd>(last, b));
}

/* The largest 32 of the first 128 elements. */
void Bench::sorting() {
    using Pairs = Vec<float, 1, 256>;
    auto values = placed<Vec<float, 1, 128>>(0);
    auto indices = placed<Vec<uint32_t, 1, 128>>(0x5000);
    auto runs = placed<Pairs>(0x6000), merged = placed<Pairs>(0x7000);
    STEP(TCI<decltype(indices), uint32_t, 0>(indices, 0));
    STEP(TSORT32(runs, values, indices));
    STEP(TMRGSORT(merged, runs, 64));
    auto best = placed<Vec<float, 1, 32>>(0x8000);
    STEP(TGATHER<decltype(best), Row, MaskPattern::P0101>(best, placed<Row>(0x7000)));
    keep(best);

    MrgSortExecutedNumList counts;
    auto first = placed<Row>(0x6000), second = placed<Row>(0x6100);
    STEP(TMRGSORT<Row, Plane, Row, Row, false>(row, counts, tmp, first, second));
    STEP(TGATHER<decltype(best), Row, MaskPattern::P0101>(best, row));
    keep(best);
}

/* The last indices of each count are past the end of the table. */
void Bench::by_indices() {
    auto indices = placed<Vec<int32_t, 1, 64>>(0x5000);
    auto of_rows = placed<Vec<int32_t, 1, 16>>(0x5000);
    STEP(TCI<decltype(indices), int32_t, 0>(indices, 3));
    KEEP((MGATHER<Coalesce::Row, GatherOOB::Wrap>), r, rows_at(x, 16, 64, 64), of_rows);
    KEEP((MGATHER<Coalesce::Elem, GatherOOB::Zero>), row, rows_at(x, 1, 64, 64), indices);
    MSCATTER<Coalesce::Row, ScatterAtomicOp::Add, ScatterOOB::Clamp>(rows_at(out, 16, 64, 64), a,
                                                                     of_rows);
    MSCATTER<Coalesce::Elem, ScatterAtomicOp::None, ScatterOOB::Skip>(
        rows_at(out + Plane::Numel, 1, 64, 64), placed<Row>(0), indices);
}

} // namespace

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    Bench bench = {argument<float>(args, 0), argument<float>(args, 1)};
    TLOAD(bench.a, rows_at(bench.x, 16, 64, 64));
    STEP(TLOAD(bench.b, rows_at(bench.x + Plane::Numel, 16, 64, 64)));
    bench.elementwise();
    bench.reductions();
    bench.repeating();
    bench.ragged();
    bench.integers();
    bench.arranging();
    bench.sorting();
    bench.by_indices();
    for (const int64_t start = get_sys_cnt(); get_sys_cnt() < start + 5;) { /* time must pass */
    }
}
