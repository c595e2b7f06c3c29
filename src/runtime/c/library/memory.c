/* Counted blocks of memory, from an allocator or from the caller's buffer. */

//> netc_block
typedef struct $model_block {
    struct $model_block *previous, *next;
    void *allocation;
    /* With this header, in whole units. */
    size_t size;
    /* None if it is spare. */
    size_t holds;
    /* It holds a result or a global, and so outlives the call. */
    bool is_kept;
} netc_block;

//> NETC_UNIT
/* The size of a block's header, and the alignment of its data. */
#define NETC_UNIT ((size_t)64)

//> netc_data
static inline void *netc_data(netc_block *block) { return (char *)block + NETC_UNIT; }

//> netc_padding
static inline size_t netc_padding(const void *address) { return (0 - (uintptr_t)address) % NETC_UNIT; }

//> netc_count
/* A product of sizes, or more than any memory holds. */
static inline int64_t netc_count(int64_t a, int64_t b)
{
    return (a | b) > INT32_MAX && a != 0 && b > INT64_MAX / a ? INT64_MAX : a * b;
}

//> netc_merge
/* Joins the spare blocks of a buffer that touch, and cuts one of `size` from the first that is large enough. */
static netc_block *netc_merge($model_context *context, char *start, size_t size)
{
    netc_block *found = NULL;
    context->own.spare = NULL;
    for (size_t at = 0; at < context->own.top;) {
        netc_block *const block = (void *)(start + at);
        while (!block->holds && at + block->size < context->own.top) {
            const netc_block *const next = (void *)(start + at + block->size);
            if (next->holds) break;
            block->size += next->size;
        }
        if (!block->holds && at + block->size == context->own.top) {
            context->own.top = at;
        } else if (!block->holds && !found && block->size >= size) {
            const netc_block rest = {.size = block->size - size};
            if (rest.size) *(netc_block *)(void *)(start + at + size) = rest;
            block->size = size;
            found = block;
        } else if (!block->holds) {
            block->next = context->own.spare;
            context->own.spare = block;
        }
        at += block->size;
    }
    return found;
}

//> netc_carve
/* A spare block of just this size is taken first, and then new room. The header's size rests on that. */
static netc_block *netc_carve($model_context *context, size_t size)
{
    const size_t padding = netc_padding(context->buffer);
    if (context->buffer_size < padding) return NULL;
    char *const start = (char *)context->buffer + padding;
    const size_t room = context->buffer_size - padding;
    for (netc_block **link = &context->own.spare; *link; link = &(*link)->next) {
        netc_block *const block = *link;
        if (block->size == size) {
            *link = block->next;
            return block;
        }
    }
    if (size > room - context->own.top) {
        netc_block *const block = netc_merge(context, start, size);
        if (block || size > room - context->own.top) return block;
    }
    context->own.top += size;
    if (context->buffer_used < context->own.top + NETC_UNIT) context->buffer_used = context->own.top + NETC_UNIT;
    return (void *)(start + context->own.top - size);
}

//> netc_allocate
/* Room for `count` elements of `size` bytes, with one hold on it, or NULL. */
static netc_block *netc_allocate($model_context *context, int64_t count, size_t size)
{
    const int64_t bytes = netc_count(count, (int64_t)size);
    if (bytes > NETC_MAX_BYTES || (uint64_t)bytes > SIZE_MAX / 2) return NULL;
    const size_t whole = ((size_t)bytes + 2 * NETC_UNIT - 1) / NETC_UNIT * NETC_UNIT;
    void *allocation = NULL;
    if (context->buffer) allocation = netc_carve(context, whole);
    else if (context->allocate) allocation = context->allocate(context->user, whole + NETC_UNIT);
#ifndef $MODEL_NO_MALLOC
    else allocation = malloc(whole + NETC_UNIT);
#endif
    if (!allocation) return NULL;
    netc_block *const block = (void *)((char *)allocation + netc_padding(allocation));
    *block = (netc_block){NULL, context->own.live, allocation, whole, 1, false};
    if (block->next) block->next->previous = block;
    return context->own.live = block;
}

//> netc_free
static void netc_free($model_context *context, netc_block *block)
{
    if (context->buffer) {
        block->holds = 0;
        block->next = context->own.spare;
        context->own.spare = block;
    } else if (context->allocate) {
        if (context->release) context->release(context->user, block->allocation);
    } else {
#ifndef $MODEL_NO_MALLOC
        free(block->allocation);
#endif
    }
}

//> netc_retain
/* Memory with no block is an input, a result or a constant, which outlives the call. */
static inline void netc_retain(netc_block *block)
{
    if (block) block->holds++;
}

//> netc_release
static void netc_release($model_context *context, netc_block *block)
{
    if (!block || --block->holds > 0) return;
    if (block->next) block->next->previous = block->previous;
    if (block->previous) block->previous->next = block->next;
    else context->own.live = block->next;
    netc_free(context, block);
}

//> netc_reuse
/* One more hold on the same block if it has no other, and otherwise a new one. */
static netc_block *netc_reuse($model_context *context, netc_block *block, int64_t count, size_t size)
{
    if (!block || block->holds > 1) return netc_allocate(context, count, size);
    block->holds++;
    return block;
}

//> netc_copy
static inline void netc_copy(void *to, const void *from, int64_t count, size_t size)
{
    if (count > 0 && count <= NETC_MAX_BYTES && to != from) memcpy(to, from, (size_t)count * size);
}

//> netc_unshare
/* The same block if it has no other hold, and otherwise a copy of `data` in its place. */
static netc_block *netc_unshare($model_context *context, netc_block *block, const void *data, int64_t count, size_t size)
{
    if (block && block->holds == 1) return block;
    netc_block *const copy = netc_allocate(context, count, size);
    if (!copy) return NULL;
    netc_copy(netc_data(copy), data, count, size);
    if (block) block->holds--;
    return copy;
}

//> netc_keep
/* The same elements in memory that outlives the call, or NULL. */
static const void *netc_keep($model_context *context, netc_block *block, const void *data, int64_t count, size_t size)
{
    if (!block || count == 0) {
        if (!(block = netc_allocate(context, count, size))) return NULL;
        netc_copy(netc_data(block), data, count, size);
        data = netc_data(block);
    }
    block->is_kept = true;
    return data;
}

//> netc_finish
/* Frees what a call has left. If it has succeeded, what it keeps takes the place of what the last one kept. */
static void netc_finish($model_context *context, bool has_succeeded)
{
    netc_block *lists[] = {NULL, context->own.live};
    if (has_succeeded) {
        lists[0] = context->own.kept;
        context->own.kept = NULL;
    }
    for (int is_new = 0; is_new < 2; is_new++) {
        for (netc_block *block = lists[is_new], *next; block; block = next) {
            next = block->next;
            if (is_new && has_succeeded && block->is_kept) {
                block->next = context->own.kept;
                context->own.kept = block;
            } else {
                netc_free(context, block);
            }
        }
    }
    context->own.live = NULL;
    if (!context->own.kept) {
        context->own.spare = NULL;
        context->own.top = 0;
    }
}

//> netc_tensor
/* Elements with any strides. Unless it `lasts`, whoever keeps it must copy it. */
typedef struct {
    const void *data;
    netc_block *block;
    bool lasts;
    int rank;
    const int64_t *shape, *strides;
} netc_tensor;

//> netc_elements
static int64_t netc_elements(int rank, const int64_t *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) count = netc_count(count, shape[axis]);
    return count;
}

//> at_$t
static inline $T *at_$t(const $T *start, int64_t offset) { return netc_moved(start, mul_i64(offset, sizeof *start)); }

//> broadcast_i64
static inline int64_t broadcast_i64(int64_t a, int64_t b) { return a == 1 ? b : a; }
