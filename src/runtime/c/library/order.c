/* Sorting and searching. NaN is the largest value, and -0.0 equals 0.0. */

//> key_$t
/* Integers that are in the order of the elements. */
static inline uint64_t key_$t($T x) { return (uint64_t)x ^ (uint64_t)1 << 63; }

//> key_$f
/* Integers that are in the order of the elements. */
static inline uint64_t key_$t($T x)
{
    const $B bits = bits_$t(x + 0), sign = ($B)1 << ($W - 1);
    return x != x ? ($B)-1 : bits ^ (sign | (0 - (bits >> ($W - 1))));
}

//> netc_sort_pairs
/* A stable radix sort of pairs by their first words, from the highest digit in which those differ. */
static void netc_sort_pairs(uint64_t *pairs, uint64_t *spare, size_t count)
{
    enum { FEW = 24, DIGITS = 256 };
    if (count <= FEW) {
        for (size_t next = 1; next < count; next++) {
            const uint64_t key = pairs[2 * next], value = pairs[2 * next + 1];
            size_t at = next;
            for (; at > 0 && pairs[2 * at - 2] > key; at--) memcpy(pairs + 2 * at, pairs + 2 * at - 2, 2 * sizeof *pairs);
            pairs[2 * at] = key;
            pairs[2 * at + 1] = value;
        }
        return;
    }
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t at = 0; at < count; at++) {
        least = min_u64(least, pairs[2 * at]);
        most = max_u64(most, pairs[2 * at]);
    }
    if (least == most) return;
    int shift = 0;
    while ((most - least) >> shift >= DIGITS) shift++;
    size_t ends[DIGITS + 1] = {0};
    for (size_t at = 0; at < count; at++) ends[((pairs[2 * at] - least) >> shift) + 1]++;
    for (int digit = 1; digit < DIGITS; digit++) ends[digit] += ends[digit - 1];
    memcpy(spare, pairs, 2 * count * sizeof *pairs);
    for (size_t at = 0; at < count; at++)
        memcpy(pairs + 2 * ends[(spare[2 * at] - least) >> shift]++, spare + 2 * at, 2 * sizeof *pairs);
    for (size_t digit = 0, start = 0; digit < DIGITS && shift > 0; start = ends[digit++])
        if (ends[digit] - start > 1) netc_sort_pairs(pairs + 2 * start, spare, ends[digit] - start);
}

//> argsort_$t
/* Starts `order`, which has four words for each element, with the positions that sort x. Equal elements keep their order. */
static void argsort_$t(int64_t *order, const $T *x, int64_t count, int64_t stride, bool descends)
{
    uint64_t *const pairs = (uint64_t *)order;
    for (int64_t at = 0; at < count; at++) {
        pairs[2 * at] = key_$t(x[at * stride]) ^ (descends ? UINT64_MAX : 0);
        pairs[2 * at + 1] = (uint64_t)at;
    }
    netc_sort_pairs(pairs, pairs + 2 * count, (size_t)count);
    for (int64_t at = 0; at < count; at++) pairs[at] = pairs[2 * at + 1];
}

//> is_before_$t
static inline bool is_before_$t($T x, $T value, bool right) { return right ? x <= value : x < value; }

//> is_before_$f
static inline bool is_before_$t($T x, $T value, bool right)
{
    return NETC_RARELY(value != value) ? right || x == x : right ? x <= value : x < value;
}

//> search_$t
/* Binary searches. Those of a group take turns, so that their loads overlap. */
static inline void search_$t(int64_t *places, const $T *sorted, const $T *values, int64_t length, int64_t count, bool right)
{
    enum { GROUP = 16 };
    for (int64_t first = 0; first < count; first += GROUP) {
        const int64_t end = min_i64(first + GROUP, count);
        $T least = values[first], most = least;
        for (int64_t at = first; at < end; at++) {
            least = min_$t(least, values[at]);
            most = max_$t(most, values[at]);
        }
        /* They go down together for as long as the least and the greatest agree, unless there is a NaN. */
        int64_t start = 0, size = length;
        for (; size > 1 && least <= most; size -= size / 2) {
            const bool passes = is_before_$t(sorted[start + size / 2], least, right);
            if (passes != is_before_$t(sorted[start + size / 2], most, right)) break;
            start += passes * (size / 2);
        }
        for (int64_t at = first; at < end; at++) places[at] = start;
        for (; size > 1; size -= size / 2)
            for (int64_t at = first; at < end; at++)
                places[at] += is_before_$t(sorted[places[at] + size / 2], values[at], right) * (size / 2);
        for (int64_t at = first; at < end && size > 0; at++) places[at] += is_before_$t(sorted[places[at]], values[at], right);
    }
}
