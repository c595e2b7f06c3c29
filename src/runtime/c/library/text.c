/* Prints: numbers as Python writes them and arrays as NumPy does, after `tensor::text`. They allocate nothing. */

//> snprintf
#include <stdio.h>

//> netc_line
/* Text on its way to the callback. Spaces wait, since a line break in an array drops them. */
typedef struct {
    $model_context *context;
    size_t length, spaces;
    char text[256];
} netc_line;

//> netc_flush
static void netc_flush(netc_line *line)
{
    if (line->length) line->context->print(line->context->user, line->text, line->length);
    line->length = 0;
}

//> netc_end
static void netc_end(netc_line *line)
{
    for (; line->spaces; line->spaces--) {
        if (line->length == sizeof line->text) netc_flush(line);
        line->text[line->length++] = ' ';
    }
    netc_flush(line);
}

//> netc_say
static void netc_say(netc_line *line, const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        if (text[at] == ' ') {
            line->spaces++;
            at++;
            continue;
        }
        if (line->length == sizeof line->text) netc_flush(line);
        line->text[line->length++] = line->spaces ? ' ' : text[at++];
        if (line->spaces) line->spaces--;
    }
}

//> netc_repeat
static void netc_repeat(netc_line *line, const char *text, int count)
{
    for (; count > 0; count--) netc_say(line, text, strlen(text));
}

//> netc_number
typedef struct {
    /* One of b for bool, i for an integer, and h, f and d for the floats. */
    char kind;
    double value;
    uint64_t magnitude;
} netc_number;

//> number_bool
static netc_number number_bool(const void *data, int64_t at)
{
    const bool x = ((const bool *)data)[at];
    return (netc_number){'b', x, x};
}

//> number_$t
static netc_number number_$t(const void *data, int64_t at)
{
    const $T x = ((const $T *)data)[at];
    return (netc_number){'i', (double)x, x > 0 ? (uint64_t)x : 0 - (uint64_t)x};
}

//> number_$f
static netc_number number_$t(const void *data, int64_t at)
{
    return (netc_number){$W == 32 ? 'f' : 'd', (double)((const $T *)data)[at], 0};
}

//> number_f16
static netc_number number_f16(const void *data, int64_t at)
{
    const int bits = ((const uint16_t *)data)[at], exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double special = fraction ? (double)NAN : (double)INFINITY;
    const double x = exponent == 31 ? special : exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (netc_number){'h', bits >> 15 ? -x : x, 0};
}

//> netc_word
/* Room for a precision of 1,000, and for the whole part of any float in groups. */
typedef struct {
    int length;
    char text[1500];
} netc_word;

//> netc_append
static void netc_append(netc_word *word, const char *text, int count)
{
    for (; count > 0; count--)
        for (const char *c = text; *c; c++) word->text[word->length++] = *c;
}

//> netc_decimal
/* Digits, the first of which is worth ten to the exponent. */
typedef struct {
    int exponent;
    netc_word digits;
} netc_decimal;

//> netc_digit
static void netc_digit(netc_word *word, const netc_decimal *decimal, int at)
{
    word->text[word->length++] = at >= 0 && at < decimal->digits.length ? decimal->digits.text[at] : '0';
}

//> netc_round
/* A magnitude to so many digits, and the double nearest to that. The locale's point does not matter. */
static double netc_round(netc_decimal *decimal, double x, int count)
{
    char text[1100];
    if (snprintf(text, sizeof text, "%.*e", count - 1, fabs(x)) < 0) text[0] = 0;
    const char *c = text;
    for (decimal->digits.length = 0; *c && *c != 'e'; c++)
        if (*c >= '0' && *c <= '9') decimal->digits.text[decimal->digits.length++] = *c;
    decimal->exponent = *c ? atoi(c + 1) : 0;
    return strtod(text, NULL);
}

//> netc_trim
static void netc_trim(netc_word *word, int least)
{
    while (word->length > least && word->text[word->length - 1] == '0') word->length--;
}

//> netc_shortest
/* The fewest digits that give the number back. */
static void netc_shortest(netc_decimal *decimal, netc_number x)
{
    for (int count = 1, exponent; count <= 17; count++) {
        double back = netc_round(decimal, x.value, count);
        if (x.kind == 'f') back = (double)(float)back;
        if (x.kind == 'h' && frexp(back, &exponent) != 0) {
            exponent = exponent < -13 ? -24 : exponent - 11;
            back = ldexp(rint(ldexp(back, -exponent)), exponent);
        }
        if (back == fabs(x.value)) return;
    }
}

//> netc_scientific
static void netc_scientific(netc_word *word, const netc_decimal *decimal, bool has_point, int exponent_width)
{
    for (int at = 0; at < decimal->digits.length; at++) {
        netc_digit(word, decimal, at);
        if (at == 0) netc_append(word, ".", has_point || decimal->digits.length > 1);
    }
    netc_append(word, decimal->exponent < 0 ? "e-" : "e+", 1);
    const int power = abs(decimal->exponent);
    for (int unit = power > 99 || exponent_width > 2 ? 100 : 10; unit > 0; unit /= 10)
        word->text[word->length++] = (char)('0' + power / unit % 10);
}

//> netc_general
/* Positional for exponents from -4 up to `limit`, where a whole number gets `tail`. */
static void netc_general(netc_word *word, const netc_decimal *decimal, int limit, const char *tail, bool has_point)
{
    const int whole = decimal->exponent + 1;
    if (decimal->exponent < -4 || decimal->exponent >= limit) {
        netc_scientific(word, decimal, has_point, 2);
        return;
    }
    for (int at = whole > 0 ? 0 : whole - 1; at < whole; at++) netc_digit(word, decimal, at);
    netc_append(word, whole < decimal->digits.length ? "." : tail, 1);
    for (int at = whole; at < decimal->digits.length; at++) netc_digit(word, decimal, at);
}

//> netc_fixed
static void netc_fixed(netc_word *word, double x, int precision, bool has_point)
{
    char text[1400];
    if (snprintf(text, sizeof text, "%.*f", precision, fabs(x)) < 0) text[0] = 0;
    for (const char *c = text; *c; c++) {
        if (*c >= '0' && *c <= '9') word->text[word->length++] = *c;
        else if (c > text && c[-1] >= '0' && c[-1] <= '9') netc_append(word, ".", 1);
    }
    netc_append(word, ".", has_point && precision == 0);
}

//> netc_format
/* One of Python's. What it leaves out is 0, or for the precision -1. */
typedef struct {
    const char *fill;
    char align, sign, grouping, kind;
    bool has_unsigned_zero, is_alternate;
    int width, precision;
} netc_format;

//> netc_is_among
static bool netc_is_among(char c, const char *choices) { return c && strchr(choices, c); }

//> netc_magnitude
static void netc_magnitude(netc_word *word, netc_number x, const netc_format *format)
{
    const char kind = format->kind;
    const bool point = format->is_alternate;
    const int precision = format->precision < 0 ? 6 : format->precision, count = precision ? precision : 1;
    const double value = fabs(x.value) * (kind == '%' ? 100 : 1);
    netc_decimal decimal;
    if (netc_is_among(x.kind, "bi") && !netc_is_among(kind, "eEfFgG%")) {
        const unsigned radix = kind == 'b' ? 2 : kind == 'o' ? 8 : netc_is_among(kind, "xX") ? 16 : 10;
        uint64_t unit = 1;
        while (x.magnitude / unit >= radix) unit *= radix;
        for (; unit > 0; unit /= radix) word->text[word->length++] = "0123456789abcdef"[x.magnitude / unit % radix];
    } else if (!isfinite(value)) {
        netc_append(word, isnan(value) ? "nan" : "inf", 1);
    } else if (netc_is_among(kind, "eE")) {
        netc_round(&decimal, value, precision + 1);
        netc_scientific(word, &decimal, point, 2);
    } else if (netc_is_among(kind, "fF%")) {
        netc_fixed(word, value, precision, point);
    } else if (kind || format->precision >= 0) {
        netc_round(&decimal, value, count);
        if (!point) netc_trim(&decimal.digits, 1);
        netc_general(word, &decimal, kind ? count : count - 1, !kind ? ".0" : point ? "." : "", point);
    } else {
        netc_shortest(&decimal, x);
        netc_general(word, &decimal, x.kind == 'h' && !format->fill ? 3 : 16, ".0", point);
    }
    netc_append(word, "%", kind == '%');
}

//> netc_formatted
/* Writes a number if there is a line, and gives its width. With no `fill` the format is that of `str`. */
static int netc_formatted(netc_line *line, netc_number x, const netc_format *format)
{
    netc_word body, prefix;
    body.length = prefix.length = 0;
    if (x.kind == 'b' && !format->fill) netc_append(&body, x.magnitude ? "True" : "False", 1);
    else netc_magnitude(&body, x, format);
    const bool has_radix = netc_is_among(format->kind, "boxX");
    bool is_zero = body.length > 0 && body.text[0] == '0';
    int digits = 0;
    for (int at = 0; at < body.length; at++) {
        const char c = body.text[at];
        is_zero = is_zero && !netc_is_among(c, "123456789");
        digits += digits == at && (has_radix || (c >= '0' && c <= '9'));
        if (netc_is_among(format->kind, "XEFG") && c >= 'a' && c <= 'z') body.text[at] = (char)(c - 'a' + 'A');
    }
    if (signbit(x.value) && !isnan(x.value) && !(format->has_unsigned_zero && is_zero)) netc_append(&prefix, "-", 1);
    else if (netc_is_among(format->sign, "+ ")) netc_append(&prefix, (const char[]){format->sign, 0}, 1);
    if (format->is_alternate && has_radix) netc_append(&prefix, (const char[]){'0', format->kind, 0}, 1);

    /* Zeros that pad a number are grouped as its digits are. */
    const int group = format->grouping && digits ? (has_radix ? 4 : 3) : 0, others = prefix.length + body.length - digits;
    int shown = digits;
    while (group && format->align == '=' && !strcmp(format->fill, "0") && others + shown + (shown - 1) / group < format->width) shown++;
    const int length = others + shown + (group ? (shown - 1) / group : 0);
    const int room = format->width > length ? format->width - length : 0;
    const int before = format->align == '>' ? room : format->align == '^' ? room / 2 : 0, between = format->align == '=' ? room : 0;
    if (!line) return length + room;
    netc_repeat(line, format->fill, before);
    netc_say(line, prefix.text, (size_t)prefix.length);
    netc_repeat(line, format->fill, between);
    for (int left = shown; left > 0; left--) {
        netc_say(line, left > digits ? "0" : body.text + digits - left, 1);
        if (group && left > 1 && (left - 1) % group == 0) netc_say(line, &format->grouping, 1);
    }
    netc_say(line, body.text + digits, (size_t)(body.length - digits));
    netc_repeat(line, format->fill, room - before - between);
    return length + room;
}

//> netc_listing
/* An array on its way to a line. Each of the passes over the elements that are shown learns what the next needs. */
typedef struct {
    netc_line *line;
    const netc_tensor *x;
    netc_number (*read)(const void *, int64_t);
    const netc_format *format;
    enum { NETC_RANGE, NETC_DIGITS, NETC_WIDTH, NETC_WRITE } pass;
    bool is_abridged, is_scientific;
    double least, most;
    int digits, exponent_width, width;
} netc_listing;

//> netc_listed
/* As `netc_formatted`, where floats with no format share NumPy's choice of a notation. */
static int netc_listed(netc_listing *listing, netc_line *line, netc_number x)
{
    enum { PRECISION = 8 };
    if (listing->format->fill || netc_is_among(x.kind, "bi") || !isfinite(x.value)) return netc_formatted(line, x, listing->format);
    const double size = fabs(x.value);
    if (size != 0 && size < listing->least) listing->least = size;
    if (size > listing->most) listing->most = size;
    if (listing->pass == NETC_RANGE) return 0;
    netc_decimal decimal;
    netc_word word;
    word.length = 0;
    netc_append(&word, "-", signbit(x.value) != 0);
    netc_shortest(&decimal, x);
    int digits = 0;
    if (listing->is_scientific) {
        if (decimal.digits.length > PRECISION + 1) netc_round(&decimal, size, PRECISION + 1);
        netc_trim(&decimal.digits, 1);
        digits = decimal.digits.length;
        if (abs(decimal.exponent) >= 100) listing->exponent_width = 3;
        if (digits < listing->digits) netc_round(&decimal, size, listing->digits);
        netc_scientific(&word, &decimal, true, listing->exponent_width);
    } else {
        const int decimals = decimal.digits.length - decimal.exponent - 1;
        if (decimals > PRECISION) netc_fixed(&word, size, PRECISION, true);
        else if (decimal.exponent < -4) netc_fixed(&word, size, decimals, true);
        else netc_general(&word, &decimal, 16, ".", true);
        netc_trim(&word, 1);
        while (digits < word.length && word.text[word.length - 1 - digits] != '.') digits++;
        netc_append(&word, " ", listing->digits - digits);
    }
    if (digits > listing->digits) listing->digits = digits;
    if (line) netc_say(line, word.text, (size_t)word.length);
    return word.length;
}

//> netc_list_axis
static void netc_list_axis(netc_listing *listing, int axis, int64_t offset)
{
    enum { LINE_WIDTH = 75, EDGE = 3 };
    netc_line *const line = listing->line;
    const int64_t size = listing->x->shape[axis];
    const int depth = axis + 1, inner = listing->x->rank - depth, writes = listing->pass == NETC_WRITE;
    netc_repeat(line, "[", writes);
    for (int64_t at = 0, column = depth; at < size; at++) {
        const bool is_gap = listing->is_abridged && size > 2 * EDGE && at == EDGE;
        const int width = is_gap ? 3 : listing->width;
        const int breaks = inner ? inner : column + width + depth > LINE_WIDTH;
        if (writes && at > 0) {
            if (breaks) line->spaces = 0;
            netc_repeat(line, "\n", breaks);
            netc_repeat(line, " ", breaks ? depth : 1);
            if (breaks) column = depth;
        }
        column += width + 1;
        if (is_gap) {
            netc_repeat(line, "...", writes);
            at = size - EDGE - 1;
        } else if (inner) {
            netc_list_axis(listing, axis + 1, offset + at * listing->x->strides[axis]);
        } else {
            const netc_number x = listing->read(listing->x->data, offset + at * listing->x->strides[axis]);
            const int own = netc_listed(listing, NULL, x);
            if (listing->pass == NETC_WIDTH && own > listing->width) listing->width = own;
            netc_repeat(line, " ", writes ? width - own : 0);
            if (writes) netc_listed(listing, line, x);
        }
    }
    netc_repeat(line, "]", writes);
}

//> netc_show
static void netc_show(netc_line *line, const netc_tensor *x, netc_number (*read)(const void *, int64_t), const netc_format *format)
{
    static const netc_format plain = {.precision = -1};
    if (!format) format = &plain;
    const int64_t count = netc_elements(x->rank, x->shape);
    if (count == 0) {
        netc_repeat(line, "[]", 1);
        return;
    }
    const netc_number first = read(x->data, 0);
    if (x->rank == 0) {
        netc_formatted(line, first, format);
        return;
    }
    netc_listing it = {line, x, read, format, NETC_RANGE, count > 1000, false, (double)INFINITY, 0, 0, 2, 0};
    if (first.kind == 'b' && !format->fill) it.width = 5;
    netc_list_axis(&it, 0, 0);
    const double spread = it.most / it.least;
    if (first.kind == 'h') it.is_scientific = it.most >= 1e3 || it.least < 1e-4 || spread > 1000.25;
    else if (first.kind == 'f') it.is_scientific = it.most >= 1e6 || (float)it.least < 1e-4f || (float)spread > 1e3f;
    else it.is_scientific = it.most >= 1e8 || it.least < 1e-4 || spread > 1e3;
    while (it.pass++ != NETC_WRITE) netc_list_axis(&it, 0, 0);
}

//> show_list_$t
static bool show_list_$t(netc_line *line, const netc_list *list, const netc_format *format)
{
    netc_repeat(line, "[", 1);
    for (int64_t at = 0; at < list->length; at++) {
        netc_item item;
        if (!get_item_$t(line->context, &item, list, at)) return false;
        int64_t strides[NETC_MAX_RANK] = {0};
        for (int axis = 0; axis < list->rank; axis++) strides[axis] = netc_elements(list->rank - axis - 1, item.shape + axis + 1);
        netc_repeat(line, ", ", at > 0);
        netc_show(line, &(netc_tensor){item.data, NULL, false, list->rank, item.shape, strides}, number_$t, format);
        netc_release(line->context, item.block);
    }
    netc_repeat(line, "]", 1);
    return true;
}
