/* Operations on vectors of up to 32 bytes, in GNU C with the intrinsics of AVX2 and FMA. */

//> $v
typedef $E $T __attribute__((vector_size($L * sizeof($E))));

//> splat_$v
static inline $T splat_$t($E x) { return ($T){0} + x; }

//> splat_f32x4
static inline $T splat_$t($E x) { return _mm_set1_ps(x); }

//> splat_f32x8
static inline $T splat_$t($E x) { return _mm256_set1_ps(x); }

//> splat_f64x4
static inline $T splat_$t($E x) { return _mm256_set1_pd(x); }

//> bits_$v
static inline $B bits_$t($T x) { return ($B)x; }

//> from_bits_$v
static inline $T from_bits_$t($B bits) { return ($T)bits; }

//> load_$v
static inline $T load_$t(const $E *from)
{
    $T x;
    memcpy(&x, from, sizeof x);
    return x;
}

//> store_$v
static inline void store_$t($E *to, $T x)
{
    typedef $T unaligned __attribute__((aligned(sizeof($E))));
    *(unaligned *)to = x;
}

//> load_where_$v
static inline $T load_where_$t(const $E *from, $I mask)
{
    return ($T)$X_maskload_$P((const void *)from, ($N)mask);
}

//> store_where_$v
static inline void store_where_$t($E *to, $I mask, $T x)
{
    $X_maskstore_$P((void *)to, ($N)mask, ($R)x);
}

//> select_$v
static inline $T select_$t($I mask, $T yes, $T no)
{
    return ($T)$X_blendv_$P(($R)no, ($R)yes, ($R)mask);
}

//> any_$v
static inline bool any_$t($T mask) { return $X_movemask_$P(($R)mask) != 0; }

//> first_$v
static inline int64_t first_$t($T mask)
{
    return __builtin_ctz((unsigned)$X_movemask_$P(($R)mask) | 1u << ($L - 1));
}

//> max_$v
static inline $T max_$t($T a, $T b) { return select_$t(a > b, a, b); }

//> min_$v
static inline $T min_$t($T a, $T b) { return select_$t(a < b, a, b); }

//> shl_$v
static inline $T shl_$t($T a, $T count)
{
    return ($T)(($U)a << (($U)count & ($W - 1))) & (($U)count < $W);
}

//> shr_$v
static inline $T shr_$t($T a, $T count)
{
    return a >> select_$t(($U)count < $W, count, splat_$t($W - 1));
}

//> greater_$v
static inline $T greater_$t($T a, $T b) { return $X_max_$P(a, b); }

//> lesser_$v
static inline $T lesser_$t($T a, $T b) { return $X_min_$P(a, b); }

//> mul_add_$v
static inline $T mul_add_$t($T a, $T b, $T c) { return $X_fmadd_$P(a, b, c); }

//> sqrt_$v
static inline $T sqrt_$t($T x) { return $X_sqrt_$P(x); }

//> floor_$v
static inline $T floor_$t($T x) { return $X_floor_$P(x); }

//> ceil_$v
static inline $T ceil_$t($T x) { return $X_ceil_$P(x); }

//> round_$v
static inline $T round_$t($T x) { return $X_round_$P(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
