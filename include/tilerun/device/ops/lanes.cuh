/* All that the ops' device kernels ask of the hardware. They are otherwise plain C, so that tests
 * can run them on a twin of this file. Each function here is one instruction. */
#ifndef TILERUN_DEVICE_OPS_LANES_CUH
#define TILERUN_DEVICE_OPS_LANES_CUH

#define TR_LANE_FN static __device__ __forceinline__
#define TR_LANE_CALLED static __device__ __noinline__
#define TR_UNROLLED _Pragma("unroll")
#define TR_ROLLED _Pragma("unroll 1")

enum { BLOCK_THREADS = TR_DEV_THREADS };

TR_LANE_FN int thread_of(tr_dev *k) { return tr_dev_thread(k); }
TR_LANE_FN void sync_block(tr_dev *k) { tr_dev_sync(k); }

TR_LANE_FN void *shared_memory(tr_dev *k) {
    void *memory = tr_dev_shared(k);
    __builtin_assume(__isShared(memory));
    return memory;
}

TR_LANE_FN float from_f16(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
TR_LANE_FN float from_bf16(uint16_t bits) { return __bfloat162float(__ushort_as_bfloat16(bits)); }
TR_LANE_FN uint16_t to_f16(float x) { return __half_as_ushort(__float2half_rn(x)); }
TR_LANE_FN uint16_t to_bf16(float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }

/* One that the compiler will not fuse with an addition. */
TR_LANE_FN float rounded_product(float a, float b) { return __fmul_rn(a, b); }

TR_LANE_FN uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* 16 aligned bytes, from global to shared memory. They have landed after finish_copies(). */
TR_LANE_FN void start_copy(void *to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
}

TR_LANE_FN void finish_copies(void) { asm volatile("cp.async.wait_all;" ::: "memory"); }

/* ---- A whole warp calls each of these together ---- */

/* The x of the lane whose number differs from this one's by `bits`. */
TR_LANE_FN float swap_with_lane(float x, int bits) { return __shfl_xor_sync(~0U, x, bits); }

/* Four 8 x 8 matrices of 16-bit elements. Lane 8 i + r points at row r of matrix i. */
TR_LANE_FN void load_fragments(uint32_t f[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(shared_address(row))
                 : "memory");
}

TR_LANE_FN void load_transposed_fragments(uint32_t f[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(shared_address(row))
                 : "memory");
}

#define TR_MMA(type)                                                                               \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/* c [16, 8] += a [16, 16] b [16, 8], on the tensor cores. */
TR_LANE_FN void multiply_fragments(float c[4], const uint32_t a[4], const uint32_t b[2],
                                   tr_dtype dtype) {
    if (dtype == TR_F16)
        TR_MMA("f16");
    else
        TR_MMA("bf16");
}

#undef TR_MMA
#endif
