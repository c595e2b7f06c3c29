/* Random draws, which for a seed are those of `netc_kernels::Random`. */

//> netc_seed
/* Spreads the seed over the state with SplitMix64, unless the draws have begun. */
static void netc_seed(uint64_t *state, uint64_t seed)
{
    if (state[0] | state[1] | state[2] | state[3]) return;
    for (int at = 0; at < 4; at++) {
        uint64_t mixed = seed += 0x9e3779b97f4a7c15u;
        mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
        mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
        state[at] = mixed ^ mixed >> 31;
    }
}

//> netc_draw
/* The xoshiro256++ generator. */
static inline uint64_t netc_draw(uint64_t *state)
{
    const uint64_t a = state[0], b = state[1], c = state[2], d = state[3];
    state[0] = a ^ b ^ d;
    state[1] = a ^ b ^ c;
    state[2] = a ^ c ^ b << 17;
    state[3] = (b ^ d) << 45 | (b ^ d) >> 19;
    return ((a + d) << 23 | (a + d) >> 41) + a;
}

//> netc_fraction
static inline double netc_fraction(uint64_t *state) { return (double)(netc_draw(state) >> 11) * 0x1p-53; }

//> netc_below
/* Lemire's method: the high half of a product, drawn again in the few cases that would bias it. */
static uint64_t netc_below(uint64_t *state, uint64_t bound)
{
    uint64_t x = netc_draw(state);
    while (x * bound < bound && x * bound < (0 - bound) % bound) x = netc_draw(state);
    const uint64_t x_low = x & UINT32_MAX, bound_low = bound & UINT32_MAX;
    const uint64_t middle = (x >> 32) * bound_low + (x_low * bound_low >> 32);
    return (x >> 32) * (bound >> 32) + (middle >> 32) + (((middle & UINT32_MAX) + x_low * (bound >> 32)) >> 32);
}

//> uniform_f32
static void uniform_f32(uint64_t *state, float *x, int64_t count)
{
    for (int64_t at = 0; at < count; at++) x[at] = (float)(netc_draw(state) >> 40) * 0x1p-24f;
}

//> uniform_f64
static void uniform_f64(uint64_t *state, double *x, int64_t count)
{
    for (int64_t at = 0; at < count; at++) x[at] = netc_fraction(state);
}

//> normal_$f
/* Marsaglia's polar method. */
static void normal_$t(uint64_t *state, $T *x, int64_t count)
{
    for (int64_t at = 0; at < count;) {
        const double a = 2 * netc_fraction(state) - 1;
        const double b = 2 * netc_fraction(state) - 1;
        const double square = a * a + b * b;
        if (square == 0 || square >= 1) continue;
        const double scale = sqrt(-2 * log(square) / square);
        x[at++] = ($T)(a * scale);
        if (at < count) x[at++] = ($T)(b * scale);
    }
}

//> integers_i64
static void integers_i64(uint64_t *state, int64_t *x, int64_t low, int64_t high, int64_t count)
{
    for (int64_t at = 0; at < count; at++) x[at] = add_i64(low, (int64_t)netc_below(state, (uint64_t)high - (uint64_t)low));
}

//> permutation_i64
static void permutation_i64(uint64_t *state, int64_t *x, int64_t count)
{
    for (int64_t at = 0; at < count; at++) x[at] = at;
    for (int64_t last = count - 1; last > 0; last--) {
        const uint64_t other = netc_below(state, (uint64_t)last + 1);
        const int64_t old = x[last];
        x[last] = x[other];
        x[other] = old;
    }
}
