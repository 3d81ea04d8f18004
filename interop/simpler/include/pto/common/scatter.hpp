/* MSCATTER and MGATHER: stores and loads by a tile of indices into a table in global memory. */
#pragma once

#include <pto/common/pto_tile.hpp>
#include <tilerun_scene/isa.h>

namespace pto {

enum class Coalesce : uint8_t { Row, Elem };
enum class ScatterAtomicOp : uint8_t { None, Add, Max, Min };
enum class ScatterConflict : uint8_t { Last, Default };
enum class ScatterOOB : uint8_t { Undefined, Skip, Clamp, Wrap }; /* as tr_scene_outside */
enum class GatherOOB : uint8_t { Undefined, Clamp, Wrap, Zero };

template <Coalesce Mode = Coalesce::Row, ScatterAtomicOp Atomic = ScatterAtomicOp::None,
          ScatterOOB Outside = ScatterOOB::Undefined, ScatterConflict = ScatterConflict::Last>
void MSCATTER(const detail::AnyGlobal &table, const detail::AnyTile &src,
              const detail::AnyTile &indices, detail::Site site = {}) {
    constexpr bool adds = Atomic == ScatterAtomicOp::Add, by_rows = Mode == Coalesce::Row;
    static_assert(Atomic == ScatterAtomicOp::None || (adds && by_rows),
                  "tilerun lacks every atomic MSCATTER but that which adds rows");
    const tr_scene_indexed in = {adds ? TR_TSTORE_ADD : TR_TSTORE,
                                 by_rows,
                                 tr_scene_outside(Outside),
                                 &table.view,
                                 &src.raw,
                                 &indices.raw};
    tr_scene_move_indexed(&in, site.text());
}

template <Coalesce Mode = Coalesce::Row, GatherOOB Outside = GatherOOB::Undefined>
void MGATHER(const detail::AnyTile &dst, const detail::AnyGlobal &table,
             const detail::AnyTile &indices, detail::Site site = {}) {
    constexpr tr_scene_outside outside[] = {TR_SCENE_REFUSE, TR_SCENE_CLAMP, TR_SCENE_WRAP,
                                            TR_SCENE_SKIP};
    const tr_scene_indexed in = {
        TR_TLOAD, Mode == Coalesce::Row, outside[int(Outside)], &table.view,
        &dst.raw, &indices.raw};
    tr_scene_move_indexed(&in, site.text());
}

} // namespace pto
