/* What a caller can do with a context. `scripts/test-c-source` builds this with the programs beside it. */

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "keeper.h"
#include "smooth.h"

typedef struct {
    int blocks, allowed;
    char text[200];
} user;

static void *allocate(void *it, size_t bytes)
{
    user *const self = it;
    if (self->allowed-- <= 0) return NULL;
    self->blocks++;
    return malloc(bytes);
}

static void release(void *it, void *memory)
{
    ((user *)it)->blocks--;
    free(memory);
}

static void print(void *it, const char *text, size_t length) { strncat(((user *)it)->text, text, length); }

static const double xs[] = {3, 1, 2}, negative[] = {-5};

static void errors_have_places(void)
{
    float ys[2], last;
    assert(smooth(2, (float[]){1, 3}, 0.5f, ys, &last, NULL) == 0 && ys[1] == 2 && last == 2);
    assert(strstr(smooth_error(smooth(2, (float[]){1, 3}, 0, ys, &last, NULL)), "smooth.def:3: assertion failed: the rate"));
    assert(strstr(smooth_error(smooth(0, NULL, 1, NULL, &last, NULL)), "smooth.def:5: "));
    assert(smooth(-1, NULL, 1, NULL, &last, NULL) == SMOOTH_BAD_SIZE);
    assert(!strcmp(smooth_error(-1), "unknown error"));
    assert(keeper(3, xs, 0, &(int64_t){0}, NULL) == KEEPER_NEEDS_CONTEXT);
}

static void a_failure_changes_nothing(void)
{
    user self = {.allowed = 1000};
    keeper_context context = {.allocate = allocate, .release = release, .print = print, .user = &self, .seed = 7};
    keeper_context twin = {.seed = 7};
    int64_t draws[4];
    assert(!keeper(3, xs, 1.5, &draws[0], &context) && !keeper(3, xs, 1.5, &draws[1], &twin));
    const int held = self.blocks;
    assert(strstr(keeper_error(keeper(1, negative, 0, &draws[2], &context)), "a \"sum\" is */ negative?\?/"));
    int error = KEEPER_OUT_OF_MEMORY;
    for (int allowed = 0; error; allowed++) {
        assert(error == KEEPER_OUT_OF_MEMORY && self.blocks == held);
        assert(context.globals.calls == 1 && context.globals.pair[0] == 3 && context.globals.seen.shape[0] == 3);
        assert(context.results.large.shape[0] == 2 && context.results.large.data[1] == 3);
        self = (user){held, allowed, ""};
        error = keeper(3, xs, 1.5, &draws[2], &context);
    }
    assert(!strcmp(self.text, "call 2: [2. 2. 3. 3.]\n"));
    assert(context.globals.pair[1] == 2 && context.globals.other[1] == 4);
    assert(!keeper(3, xs, 1.5, &draws[3], &twin));
    assert(draws[0] == draws[1] && draws[2] == draws[3] && draws[0] != draws[2]);
    keeper_release(&context);
    keeper_release(&twin);
    assert(self.blocks == 0 && !context.has_globals);
}

/* Each call wants larger blocks than any that are spare, so the buffer lasts only if those are joined. */
static void *a_buffer_is_used_again(void *buffer)
{
    keeper_context context = {.buffer = buffer, .buffer_size = 100000};
    int error = 0, calls = 0;
    for (int64_t draw; !(error = keeper(3, xs, 1.5, &draw, &context));) {
        calls++;
        assert(context.results.large.shape[0] == 2 * calls && context.globals.seen.data[3 * calls - 2] == 1);
        assert(context.results.large.data[calls - 1] == 2 && context.results.large.data[calls] == 3);
    }
    assert(error == KEEPER_OUT_OF_MEMORY && calls > 200 && context.globals.calls == calls);
    return NULL;
}

int main(void)
{
    errors_have_places();
    a_failure_changes_nothing();
    static char buffers[2][100000];
    pthread_t other;
    assert(!pthread_create(&other, NULL, a_buffer_is_used_again, buffers[1]));
    a_buffer_is_used_again(buffers[0]);
    return pthread_join(other, NULL);
}
