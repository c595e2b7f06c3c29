/* Lists, with room at both ends. In a gradient, an absent item is zeros if the list is flat, and otherwise empty. */

//> netc_item
/* A dense tensor, with a hold on its block. */
typedef struct {
    netc_block *block;
    void *data;
    int64_t shape[NETC_MAX_RANK];
} netc_item;

//> netc_list
/* The data of a block. A flat one has a slot for each element of an item, and any other has `netc_item`s. */
typedef struct {
    int64_t *slots;
    int64_t length, capacity;
    /* The slots of an item. */
    int64_t width;
    netc_block *storage;
    bool is_flat;
    int rank;
    int64_t shape[NETC_MAX_RANK];
} netc_list;

//> netc_block_of
static inline netc_block *netc_block_of(netc_list *list) { return (void *)((char *)list - NETC_UNIT); }

//> netc_slots
static inline void *netc_slots(const netc_list *list, int64_t at) { return list->slots + at * list->width; }

//> netc_item_at
static inline netc_item *netc_item_at(const netc_list *list, int64_t at) { return netc_slots(list, at); }

//> netc_shape_at
static inline const int64_t *netc_shape_at(const netc_list *list, int64_t at)
{
    return list->is_flat ? list->shape : netc_item_at(list, at)->shape;
}

//> netc_bytes
static inline size_t netc_bytes(const netc_list *list, int64_t items) { return (size_t)(items * list->width) * sizeof(int64_t); }

//> netc_new_list
/* Only a flat one has a shape. */
static netc_list *netc_new_list($model_context *context, int rank, const int64_t *shape)
{
    netc_block *const block = netc_allocate(context, 1, sizeof(netc_list));
    if (!block) return NULL;
    netc_list *const list = netc_data(block);
    const int64_t width = shape ? netc_elements(rank, shape) : (int64_t)(sizeof(netc_item) + 7) / 8;
    *list = (netc_list){.slots = netc_data(block), .width = width, .is_flat = shape != NULL, .rank = rank};
    if (shape) netc_copy(list->shape, shape, rank, sizeof *shape);
    return list;
}

//> netc_empty_list
static void netc_empty_list($model_context *context, netc_list *list)
{
    for (int64_t at = 0; at < list->length && !list->is_flat; at++) netc_release(context, netc_item_at(list, at)->block);
    list->length = 0;
}

//> netc_release_list
static void netc_release_list($model_context *context, netc_list *list)
{
    if (netc_block_of(list)->holds == 1) {
        netc_empty_list(context, list);
        netc_release(context, list->storage);
    }
    netc_release(context, netc_block_of(list));
}

//> netc_move_list
/* To new storage, which has room for so many items before the first, and from there on. */
static bool netc_move_list($model_context *context, netc_list *list, int64_t before, int64_t capacity)
{
    netc_block *const storage = netc_allocate(context, before + capacity, netc_bytes(list, 1));
    if (!storage) return false;
    int64_t *const slots = (int64_t *)netc_data(storage) + before * list->width;
    netc_copy(slots, list->slots, list->length, netc_bytes(list, 1));
    netc_release(context, list->storage);
    list->storage = storage;
    list->slots = slots;
    list->capacity = capacity;
    return true;
}

//> netc_grow
/* Makes room for so many more items. */
static bool netc_grow($model_context *context, netc_list *list, int64_t more)
{
    if (more <= list->capacity - list->length) return true;
    return more <= NETC_MAX_BYTES && netc_move_list(context, list, 0, list->length + max_i64(more, max_i64(list->length, 4)));
}

//> netc_reach
/* Appends absent items until there is one at a position. */
static bool netc_reach($model_context *context, netc_list *list, int64_t at)
{
    if (at < list->length) return true;
    if (at > NETC_MAX_BYTES || !netc_grow(context, list, at + 1 - list->length)) return false;
    memset(netc_slots(list, list->length), 0, netc_bytes(list, at + 1 - list->length));
    list->length = at + 1;
    return true;
}

//> netc_assign_list
static bool netc_assign_list($model_context *context, netc_list *list, const netc_list *other)
{
    if (list == other) return true;
    netc_empty_list(context, list);
    if (!netc_grow(context, list, other->length)) return false;
    netc_copy(list->slots, other->slots, other->length, netc_bytes(list, 1));
    list->length = other->length;
    for (int64_t at = 0; at < list->length && !list->is_flat; at++) netc_retain(netc_item_at(list, at)->block);
    return true;
}

//> netc_copy_list
static netc_list *netc_copy_list($model_context *context, const netc_list *list)
{
    netc_list *const copy = netc_new_list(context, list->rank, list->is_flat ? list->shape : NULL);
    return copy && netc_assign_list(context, copy, list) ? copy : NULL;
}

//> netc_unshare_list
static netc_list *netc_unshare_list($model_context *context, netc_list *list)
{
    if (netc_block_of(list)->holds == 1) return list;
    netc_block_of(list)->holds--;
    return netc_copy_list(context, list);
}

//> netc_open
/* Inserts an absent item, and moves the shorter side for it. */
static bool netc_open($model_context *context, netc_list *list, int64_t at)
{
    if (2 * at >= list->length) {
        if (!netc_grow(context, list, 1)) return false;
        memmove(netc_slots(list, at + 1), netc_slots(list, at), netc_bytes(list, list->length - at));
    } else {
        const bool has_room = list->slots != netc_data(list->storage);
        if (!has_room && !netc_move_list(context, list, list->length, 2 * list->length)) return false;
        list->slots -= list->width;
        list->capacity++;
        memmove(list->slots, netc_slots(list, 1), netc_bytes(list, at));
    }
    list->length++;
    memset(netc_slots(list, at), 0, netc_bytes(list, 1));
    return true;
}

//> netc_clear
/* Makes an item absent, if there is one. */
static void netc_clear($model_context *context, netc_list *list, int64_t at)
{
    if (at < 0 || at >= list->length) return;
    if (!list->is_flat) netc_release(context, netc_item_at(list, at)->block);
    memset(netc_slots(list, at), 0, netc_bytes(list, 1));
}

//> netc_remove
static void netc_remove($model_context *context, netc_list *list, int64_t at)
{
    if (at < 0 || at >= list->length) return;
    netc_clear(context, list, at);
    list->length--;
    if (2 * at >= list->length) {
        memmove(netc_slots(list, at), netc_slots(list, at + 1), netc_bytes(list, list->length - at));
    } else {
        memmove(netc_slots(list, 1), list->slots, netc_bytes(list, at));
        list->slots += list->width;
        list->capacity--;
    }
}

//> netc_is_present
static bool netc_is_present(const netc_list *list, int64_t at)
{
    return at >= 0 && at < list->length && netc_elements(list->rank, netc_shape_at(list, at)) > 0;
}

//> netc_suits
/* Whether an item is absent or has this shape. */
static bool netc_suits(const netc_list *list, int64_t at, const int64_t *shape)
{
    for (int axis = 0; axis < list->rank && netc_is_present(list, at); axis++)
        if (netc_shape_at(list, at)[axis] != shape[axis]) return false;
    return true;
}

//> netc_can_add
static bool netc_can_add(const netc_list *list, const netc_list *other)
{
    for (int64_t at = 0; at < other->length; at++)
        if (netc_is_present(other, at) && !netc_suits(list, at, netc_shape_at(other, at))) return false;
    return true;
}

//> netc_can_join
/* Whether the items have the same sizes, but on `axis`. */
static bool netc_can_join(const netc_list *list, int axis)
{
    for (int64_t at = 1; at < list->length && !list->is_flat; at++)
        for (int other = 0; other < list->rank; other++)
            if (other != axis && netc_shape_at(list, at)[other] != netc_shape_at(list, 0)[other]) return false;
    return true;
}

//> netc_new_item
static bool netc_new_item($model_context *context, netc_item *item, int rank, const int64_t *shape, size_t size)
{
    *item = (netc_item){.block = netc_allocate(context, netc_elements(rank, shape), size)};
    if (!item->block) return false;
    item->data = netc_data(item->block);
    netc_copy(item->shape, shape, rank, sizeof *shape);
    return true;
}

//> netc_sizes
static bool netc_sizes($model_context *context, netc_item *sizes, const netc_list *list, int axis)
{
    if (!netc_new_item(context, sizes, 1, &list->length, sizeof(int64_t))) return false;
    for (int64_t at = 0; at < list->length; at++) ((int64_t *)sizes->data)[at] = netc_shape_at(list, at)[axis];
    return true;
}

//> slot_$t
/* An integer fills its slot, and a float starts it. */
typedef int64_t slot_$t;

//> slot_$f
typedef $T slot_$t;

//> element_$t
static inline $T element_$t(const netc_list *list, int64_t at, int64_t number)
{
    if (!list->is_flat) return ((const $T *)netc_item_at(list, at)->data)[number];
    return ($T)*(const slot_$t *)(const void *)((int64_t *)netc_slots(list, at) + number);
}

//> set_element_$t
static inline void set_element_$t(netc_list *list, int64_t at, int64_t number, $T x)
{
    if (list->is_flat) *(slot_$t *)(void *)((int64_t *)netc_slots(list, at) + number) = (slot_$t)x;
    else (($T *)netc_item_at(list, at)->data)[number] = x;
}

//> gather_$t
/* Copies elements in row-major order, and gives the end of the copy. */
static $T *gather_$t($T *to, const $T *from, int rank, const int64_t *shape, const int64_t *strides)
{
    if (rank == 0) *to++ = *from;
    for (int64_t at = 0; rank == 1 && at < *shape; at++) *to++ = from[at * *strides];
    for (int64_t at = 0; rank > 1 && at < *shape; at++) to = gather_$t(to, from + at * *strides, rank - 1, shape + 1, strides + 1);
    return to;
}

//> hold_$t
/* Shares the memory of a tensor, unless it is a small part that would keep the whole alive. */
static bool hold_$t($model_context *context, netc_item *item, const netc_tensor *x)
{
    const int64_t count = netc_elements(x->rank, x->shape);
    bool shares = x->lasts && count > 0 && (!x->block || (size_t)count * sizeof($T) + NETC_UNIT > x->block->size / 2);
    for (int axis = 0; axis < x->rank; axis++)
        shares = shares && (x->shape[axis] == 1 || x->strides[axis] == netc_elements(x->rank - axis - 1, x->shape + axis + 1));
    if (shares) {
        *item = (netc_item){.block = x->block, .data = (void *)x->data};
        netc_copy(item->shape, x->shape, x->rank, sizeof *x->shape);
        netc_retain(x->block);
        return true;
    }
    if (!netc_new_item(context, item, x->rank, x->shape, sizeof($T))) return false;
    if (count > 0) gather_$t(item->data, x->data, x->rank, x->shape, x->strides);
    return true;
}

//> set_item_$t
static bool set_item_$t($model_context *context, netc_list *list, int64_t at, const netc_tensor *x)
{
    netc_item item;
    if (!hold_$t(context, &item, x)) return false;
    if (list->is_flat) {
        for (int64_t number = 0; number < list->width; number++) set_element_$t(list, at, number, (($T *)item.data)[number]);
        netc_release(context, item.block);
    } else {
        netc_release(context, netc_item_at(list, at)->block);
        *netc_item_at(list, at) = item;
    }
    return true;
}

//> insert_$t
/* Does nothing if there is no such position. */
static bool insert_$t($model_context *context, netc_list *list, int64_t at, const netc_tensor *x)
{
    return at < 0 || at > list->length || (netc_open(context, list, at) && set_item_$t(context, list, at, x));
}

//> get_item_$t
static bool get_item_$t($model_context *context, netc_item *item, const netc_list *list, int64_t at)
{
    if (!list->is_flat) {
        *item = *netc_item_at(list, at);
        netc_retain(item->block);
        return true;
    }
    if (!netc_new_item(context, item, list->rank, list->shape, sizeof($T))) return false;
    for (int64_t number = 0; number < list->width; number++) (($T *)item->data)[number] = element_$t(list, at, number);
    return true;
}

//> peek_$t
static bool peek_$t($model_context *context, netc_item *item, const netc_list *list, int64_t at, const netc_tensor *zeros)
{
    return netc_is_present(list, at) ? get_item_$t(context, item, list, at) : hold_$t(context, item, zeros);
}

//> add_item_$t
/* Takes over the hold of `item`. */
static bool add_item_$t($model_context *context, netc_list *list, int64_t at, const netc_item *item)
{
    const int64_t count = netc_elements(list->rank, item->shape);
    if (count > 0 && !netc_reach(context, list, at)) return false;
    if (count > 0 && !list->is_flat) {
        netc_item *const sum = netc_item_at(list, at);
        if (!netc_is_present(list, at)) {
            netc_release(context, sum->block);
            *sum = *item;
            return true;
        }
        netc_block *const own = netc_unshare(context, sum->block, sum->data, count, sizeof($T));
        if (!own) return false;
        if (own != sum->block) sum->data = netc_data(own);
        sum->block = own;
    }
    for (int64_t number = 0; number < count; number++)
        set_element_$t(list, at, number, add_$t(element_$t(list, at, number), (($T *)item->data)[number]));
    netc_release(context, item->block);
    return true;
}

//> add_at_$t
static bool add_at_$t($model_context *context, netc_list *list, int64_t at, const netc_tensor *x)
{
    netc_item item;
    return hold_$t(context, &item, x) && add_item_$t(context, list, at, &item);
}

//> add_list_$t
static bool add_list_$t($model_context *context, netc_list *list, const netc_list *other)
{
    for (int64_t at = 0; at < other->length; at++) {
        netc_item item;
        if (!get_item_$t(context, &item, other, at) || !add_item_$t(context, list, at, &item)) return false;
    }
    return true;
}

//> join_$t
static bool join_$t($model_context *context, netc_item *whole, const netc_list *list, int axis, bool stacks, const netc_tensor *if_empty)
{
    if (list->length == 0) return hold_$t(context, whole, if_empty);
    int64_t shape[NETC_MAX_RANK] = {0};
    for (int old = 0; old < list->rank; old++) shape[old + (stacks && old >= axis)] = netc_shape_at(list, 0)[old];
    shape[axis] = 0;
    for (int64_t at = 0; at < list->length; at++) shape[axis] += stacks ? 1 : netc_shape_at(list, at)[axis];
    if (!netc_new_item(context, whole, list->rank + stacks, shape, sizeof($T))) return false;
    $T *to = whole->data;
    const int64_t rows = netc_elements(list->rank + stacks, shape) > 0 ? netc_elements(axis, shape) : 0;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t at = 0; at < list->length; at++) {
            const int64_t count = netc_elements(list->rank - axis, netc_shape_at(list, at) + axis);
            for (int64_t number = 0; number < count; number++) *to++ = element_$t(list, at, row * count + number);
        }
    }
    return true;
}

//> keep_item_$t
/* The elements of an item in memory that outlives the call, or NULL. */
static const $T *keep_item_$t($model_context *context, const netc_list *list, int64_t at)
{
    netc_item item;
    if (!get_item_$t(context, &item, list, at)) return NULL;
    return netc_keep(context, item.block, item.data, netc_elements(list->rank, item.shape), sizeof($T));
}
