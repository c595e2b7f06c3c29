/* Products and factorisations. A result is dense, and an operand has a stride for its rows and one for its columns. */

//> multiply_$t
/* c = a @ b, where a is m by k and b is k by n. Long sums are taken in parts, so that they keep their digits. */
static void multiply_$t($T *c, const $T *a, const $T *b, int64_t m, int64_t k, int64_t n,
                        int64_t a_row, int64_t a_column, int64_t b_row, int64_t b_column)
{
    enum { WIDTH = 32, TERMS = 1024 };
    for (int64_t left = 0; left < n; left += WIDTH) {
        const int width = (int)min_i64(WIDTH, n - left);
        for (int64_t i = 0; i < m; i++) {
            $T *const row = c + i * n + left;
            for (int j = 0; j < width; j++) row[j] = 0;
            for (int64_t first = 0; first < k; first += TERMS) {
                $U sums[WIDTH] = {0};
                for (int64_t p = first; p < min_i64(first + TERMS, k); p++) {
                    const $U factor = ($U)a[i * a_row + p * a_column];
                    const $T *const other = b + p * b_row + left * b_column;
                    for (int j = 0; j < width; j++) sums[j] += factor * ($U)other[j * b_column];
                }
                for (int j = 0; j < width; j++) row[j] = add_$t(row[j], ($T)sums[j]);
            }
        }
    }
}

//> wide_$f
/* The widest vectors that there are, at any address. */
#ifdef __AVX512F__
typedef $T wide_$t __attribute__((vector_size(64), aligned(sizeof($T))));
#define wide_set_$t _mm512_set1_$P
#define wide_mul_add_$t _mm512_fmadd_$P
#else
typedef $T wide_$t __attribute__((vector_size(32), aligned(sizeof($T))));
#define wide_set_$t _mm256_set1_$P
#define wide_mul_add_$t _mm256_fmadd_$P
#endif

//> dots_$f
/* y = a @ x, where the rows of a are contiguous, as x is. */
static void dots_$t($T *y, const $T *a, const $T *x, int64_t m, int64_t k, int64_t a_row)
{
    enum { LANES = sizeof(wide_$t) / sizeof($T), TERMS = 1024 * LANES };
    for (int64_t i = 0; i < m; i++) {
        const $T *const row = a + i * a_row;
        double total = 0;
        int64_t p = 0;
        while (k - p >= 2 * LANES) {
            wide_$t sums[2] = {{0}, {0}};
            for (const int64_t end = min_i64(p + TERMS, k); end - p >= 2 * LANES; p += 2 * LANES)
                for (int v = 0; v < 2; v++)
                    sums[v] = wide_mul_add_$t(((const wide_$t *)(row + p))[v], ((const wide_$t *)(x + p))[v], sums[v]);
            sums[0] += sums[1];
            for (int lane = 0; lane < LANES; lane++) total += (double)sums[0][lane];
        }
        for (; p < k; p++) total += (double)(row[p] * x[p]);
        y[i] = ($T)total;
    }
}

//> multiply_tile_$f
/* Six rows by two vectors, whose sums stay in registers. Rows past `height` repeat the last. */
static inline void multiply_tile_$t($T *c, const $T *a, const $T *panel, int64_t height, int64_t depth, int64_t width,
                                    int64_t c_row, int64_t a_row, int64_t a_column, bool adds)
{
    enum { ROWS = 6, LANES = sizeof(wide_$t) / sizeof($T) };
    const $T *rows[ROWS];
    wide_$t sums[ROWS][2];
#pragma GCC unroll 6
    for (int i = 0; i < ROWS; i++) {
        rows[i] = a + min_i64(i, height - 1) * a_row;
        sums[i][0] = sums[i][1] = wide_set_$t(0);
    }
    for (int64_t p = 0; p < depth; p++) {
        const wide_$t *const other = (const wide_$t *)panel + 2 * p;
#pragma GCC unroll 6
        for (int i = 0; i < ROWS; i++) {
            const wide_$t factor = wide_set_$t(rows[i][p * a_column]);
            sums[i][0] = wide_mul_add_$t(factor, other[0], sums[i][0]);
            sums[i][1] = wide_mul_add_$t(factor, other[1], sums[i][1]);
        }
    }
#pragma GCC unroll 12
    for (int part = 0; part < 2 * ROWS; part++) {
        const int64_t i = part / 2, left = part % 2 * LANES;
        if (i >= height || left >= width) continue;
        const wide_$t sum = sums[part / 2][part % 2];
        $T *const to = c + i * c_row + left;
        if (width - left >= LANES) {
            *(wide_$t *)to = adds ? *(wide_$t *)to + sum : sum;
        } else {
            /* With a bound that is not constant, GCC warns of lanes past the last. */
            for (int j = 0; j < LANES; j++)
                if (j < width - left) to[j] = adds ? to[j] + sum[j] : sum[j];
        }
    }
}

//> multiply_in_vectors_$f
/* As the plain product, with a panel of b at a time laid out for the tiles. */
static void multiply_in_vectors_$t($T *c, const $T *a, const $T *b, int64_t m, int64_t k, int64_t n,
                                   int64_t a_row, int64_t a_column, int64_t b_row, int64_t b_column)
{
    enum { ROWS = 6, WIDTH = 2 * sizeof(wide_$t) / sizeof($T), DEPTH = 256 };
    if (n == 1 && a_column == 1 && b_row == 1) {
        dots_$t(c, a, b, m, k, a_row);
    } else if (m == 1 && a_column == 1 && b_row == 1) {
        dots_$t(c, b, a, n, k, b_column);
    } else if (n == 1 && m > 1) {
        multiply_in_vectors_$t(c, b, a, 1, k, m, b_column, b_row, a_column, a_row);
    } else if (m == 1 || k == 0) {
        multiply_$t(c, a, b, m, k, n, a_row, a_column, b_row, b_column);
    } else {
        _Alignas(64) $T panel[DEPTH * WIDTH];
        for (int64_t first = 0; first < k; first += DEPTH) {
            for (int64_t left = 0; left < n; left += WIDTH) {
                const int64_t depth = min_i64(DEPTH, k - first), width = min_i64(WIDTH, n - left);
                for (int64_t p = 0; p < depth; p++) {
                    const $T *const from = b + (first + p) * b_row + left * b_column;
                    if (width == WIDTH && b_column == 1) {
                        memcpy(panel + p * WIDTH, from, WIDTH * sizeof($T));
                    } else {
                        memset(panel + p * WIDTH, 0, WIDTH * sizeof($T));
                        for (int64_t j = 0; j < width; j++) panel[p * WIDTH + j] = from[j * b_column];
                    }
                }
                for (int64_t top = 0; top < m; top += ROWS)
                    multiply_tile_$t(c + top * n + left, a + top * a_row + first * a_column, panel, m - top, depth, width,
                                     n, a_row, a_column, first > 0);
            }
        }
    }
}

//> subtract_row_$f
static inline void subtract_row_$t($T *restrict row, $T factor, const $T *restrict other, int64_t length)
{
    for (int64_t j = 0; j < length; j++) row[j] -= factor * other[j];
}

//> swap_rows_$f
static inline void swap_rows_$t($T *row, $T *other, int64_t length)
{
    for (int64_t j = 0; j < length; j++) {
        const $T old = row[j];
        row[j] = other[j];
        other[j] = old;
    }
}

//> solve_$f
/* Solves a @ x = b, where b is n by k, by Gaussian elimination in `upper`. False if a is singular. */
static bool solve_$t($T *x, $T *upper, const $T *a, const $T *b, int64_t n, int64_t k,
                     int64_t a_row, int64_t a_column, int64_t b_row, int64_t b_column)
{
    if (k == 0) return true;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) upper[i * n + j] = a[i * a_row + j * a_column];
        for (int64_t j = 0; j < k; j++) x[i * k + j] = b[i * b_row + j * b_column];
    }
    for (int64_t j = 0; j < n; j++) {
        int64_t best = j;
        for (int64_t i = j + 1; i < n; i++)
            if (fabs$F(upper[i * n + j]) > fabs$F(upper[best * n + j]) || isnan(upper[i * n + j])) best = i;
        swap_rows_$t(upper + j * n, upper + best * n, n);
        swap_rows_$t(x + j * k, x + best * k, k);
        if (upper[j * n + j] == 0) return false;
        for (int64_t i = j + 1; i < n; i++) {
            const $T factor = upper[i * n + j] / upper[j * n + j];
            subtract_row_$t(upper + i * n + j + 1, factor, upper + j * n + j + 1, n - j - 1);
            subtract_row_$t(x + i * k, factor, x + j * k, k);
        }
    }
    for (int64_t i = n - 1; i >= 0; i--) {
        for (int64_t j = n - 1; j > i; j--) subtract_row_$t(x + i * k, upper[i * n + j], x + j * k, k);
        for (int64_t j = 0; j < k; j++) x[i * k + j] /= upper[i * n + i];
    }
    return true;
}

//> cholesky_$f
/* The lower factor, from the lower triangle of a. False if that is not positive definite. */
static bool cholesky_$t($T *l, const $T *a, int64_t n, int64_t a_row, int64_t a_column)
{
    /* It is made transposed, so that its columns are contiguous. */
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = j; i < n; i++) l[j * n + i] = a[i * a_row + j * a_column];
    for (int64_t j = 0; j < n; j++) {
        $T *const column = l + j * n;
        if (!(column[j] > 0)) return false;
        column[j] = sqrt$F(column[j]);
        for (int64_t i = j + 1; i < n; i++) column[i] /= column[j];
        for (int64_t i = j + 1; i < n; i++) subtract_row_$t(l + i * n + i, column[i], column + i, n - i);
        for (int64_t i = j + 1; i < n; i++) {
            l[i * n + j] = column[i];
            column[i] = 0;
        }
    }
    return true;
}
