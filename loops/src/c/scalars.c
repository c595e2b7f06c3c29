/* The operations of `netc_kernels::scalar` that are no operator or function of C's. */

//> NETC_RARELY
#ifdef __GNUC__
#define NETC_RARELY(condition) __builtin_expect((condition), 0)
#else
#define NETC_RARELY(condition) (condition)
#endif

//> netc_find
/* Whether an index names a position, which it then becomes. A negative one counts from the end. */
static inline bool netc_find(int64_t *index, int64_t size)
{
    if (NETC_RARELY((uint64_t)*index >= (uint64_t)size)) {
        if (*index >= 0 || *index + size < 0) return false;
        *index += size;
    }
    return true;
}

//> netc_moved
/* By way of an integer, since the offset of an empty array may be any. */
static inline void *netc_moved(const void *address, int64_t bytes)
{
    return (void *)((uintptr_t)address + (uintptr_t)bytes);
}

//> add_$t
static inline $T add_$t($T a, $T b) { return ($T)(($U)a + ($U)b); }

//> sub_$t
static inline $T sub_$t($T a, $T b) { return ($T)(($U)a - ($U)b); }

//> mul_$t
static inline $T mul_$t($T a, $T b) { return ($T)(($U)a * ($U)b); }

//> div_$t
static inline $T div_$t($T a, $T b) { return b == 0 ? 0 : b == -1 ? sub_$t(0, a) : a / b; }

//> rem_$t
static inline $T rem_$t($T a, $T b) { return b == 0 || b == -1 ? 0 : a % b; }

//> floor_div_$t
static inline $T floor_div_$t($T a, $T b)
{
    const $T rest = rem_$t(a, b);
    return div_$t(a, b) - (rest != 0 && (rest < 0) != (b < 0));
}

//> mod_$t
static inline $T mod_$t($T a, $T b)
{
    const $T rest = rem_$t(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//> floor_div_$f
static inline $T floor_div_$t($T a, $T b)
{
    if (b == 0) return a / b;
    const $T rest = fmod$F(a, b);
    const $T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    if (quotient == 0) return copysign$F(0, a / b);
    /* The quotient is whole but for rounding. */
    const $T whole = floor$F(quotient);
    return quotient - whole > 0.5$F ? whole + 1 : whole;
}

//> mod_$f
static inline $T mod_$t($T a, $T b)
{
    const $T rest = fmod$F(a, b);
    return rest == 0 ? copysign$F(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

//> pow_$t
static inline $T pow_$t($T base, $T exponent)
{
    $T result = 1;
    for (; exponent > 0; exponent >>= 1, base = mul_$t(base, base))
        if (exponent & 1) result = mul_$t(result, base);
    return result;
}

//> shl_$t
static inline $T shl_$t($T a, $T count) { return ($U)count < $W ? ($T)(($U)a << count) : 0; }

//> shr_$t
static inline $T shr_$t($T a, $T count) { return a >> (($U)count < $W ? count : $W - 1); }

//> abs_$t
static inline $T abs_$t($T x) { return x < 0 ? sub_$t(0, x) : x; }

//> sign_$t
static inline $T sign_$t($T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }

//> relu_$t
static inline $T relu_$t($T x) { return x < 0 ? 0 : x; }

//> sigmoid_$t
static inline $T sigmoid_$t($T x)
{
    const $T small = exp$F(-fabs$F(x));
    return (x < 0 ? small : 1) / (1 + small);
}

//> chain_$t
/* The chain rule's product, in which a zero gradient stays zero. */
static inline $T chain_$t($T a, $T b) { return a == 0 ? 0 : a * b; }

//> greater_$t
static inline $T greater_$t($T a, $T b) { return a > b ? a : b; }

//> lesser_$t
static inline $T lesser_$t($T a, $T b) { return a < b ? a : b; }

//> max_$t
static inline $T max_$t($T a, $T b) { return a > b ? a : b; }

//> min_$t
static inline $T min_$t($T a, $T b) { return a < b ? a : b; }

//> max_$f
static inline $T max_$t($T a, $T b) { return NETC_RARELY(a != a) ? a : greater_$t(a, b); }

//> min_$f
static inline $T min_$t($T a, $T b) { return NETC_RARELY(a != a) ? a : lesser_$t(a, b); }

//> mul_add_f32
static inline float mul_add_f32(float a, float b, float c)
{
#if defined FP_FAST_FMAF || defined __FP_FAST_FMAF || defined __FMA__
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

//> mul_add_f64
static inline double mul_add_f64(double a, double b, double c)
{
#if defined FP_FAST_FMA || defined __FP_FAST_FMA || defined __FMA__
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

//> int32_from_$t
static inline int32_t int32_from_$t($T x)
{
    return NETC_RARELY(!(fabs$F(x) < 0x1p31$F)) ? (x != x ? 0 : x < 0 ? INT32_MIN : INT32_MAX) : (int32_t)x;
}

//> int64_from_$t
static inline int64_t int64_from_$t($T x)
{
    return NETC_RARELY(!(fabs$F(x) < 0x1p63$F)) ? (x != x ? 0 : x < 0 ? INT64_MIN : INT64_MAX) : (int64_t)x;
}

//> bits_$t
static inline $B bits_$t($T x)
{
    $B bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

//> from_bits_$t
static inline $T from_bits_$t($B bits)
{
    $T x;
    memcpy(&x, &bits, sizeof x);
    return x;
}
