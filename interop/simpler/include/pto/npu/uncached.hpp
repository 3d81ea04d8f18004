/* The device compiler's scalar accesses that go round the cache, with which kernels signal. */
#pragma once

#include <pto/common/type.hpp>

enum atomic_type_t { ATOMIC_NONE, ATOMIC_F32, ATOMIC_F16, ATOMIC_S16, ATOMIC_S32 };
enum atomic_op_t { ATOMIC_SUM };

namespace pto::detail {
template <class T> int32_t *word_at(T *base, int offset) {
    static_assert(std::is_integral_v<T> && sizeof(T) == 4, "tilerun's signals are 32-bit integers");
    return (int32_t *)((char *)base + offset);
}
} // namespace pto::detail

template <class T> uint64_t ld_dev(T *base, int16_t offset, pto::detail::Site site = {}) {
    return uint32_t(tr_peek_at(tr_scene_ctx(), pto::detail::word_at(base, offset), site.text()));
}

template <class T> void st_dev(uint32_t x, T *base, int16_t offset, pto::detail::Site site = {}) {
    tr_poke_at(tr_scene_ctx(), pto::detail::word_at(base, offset), TR_SET, int32_t(x), site.text());
}

/* The one operation is a sum, and the pointer gives its type. */
inline void set_st_atomic_cfg(atomic_type_t, atomic_op_t) {}

template <class T> void st_atomic(T x, T *word, pto::detail::Site site = {}) {
    tr_poke_at(tr_scene_ctx(), pto::detail::word_at(word, 0), TR_ADD, int32_t(x), site.text());
}
