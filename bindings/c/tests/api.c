// Calls every function of the header, in a folder where it may write.
#define _POSIX_C_SOURCE 200809L
#include <netc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))
#define OK(call) ends(__LINE__, call, NETC_OK, "")
#define FAILS(call, status, words) ends(__LINE__, call, status, words)

static void give_up(int line, const char *why) {
    fprintf(stderr, "api.c:%d: %s\n", line, why);
    exit(1);
}

static void ends(int line, netc_error *error, netc_status status, const char *words) {
    if (netc_error_status(error) != status || !strstr(netc_error_message(error), words)) {
        give_up(line, error ? netc_error_report(error) : "there is no error");
    }
    netc_error_free(error);
}

static netc_net *compile(const char *source) {
    netc_unit *unit;
    netc_net *net;
    OK(netc_unit_new(&unit));
    OK(netc_unit_define(unit, "test.def", source));
    OK(netc_unit_create_net(unit, NULL, &net));
    netc_unit_free(unit);
    return net;
}

// A session outlives what it is made from.
static netc_session *start(netc_net *net) {
    netc_program *program;
    netc_session *session;
    OK(netc_program_new(net, &program));
    netc_net_free(net);
    OK(netc_session_new(program, &session));
    netc_program_free(program);
    return session;
}

static netc_error *try_run(netc_session *session, int32_t n, int32_t *result) {
    netc_tensor input = {"n", NETC_INT32, 0, NULL, &n};
    netc_buffer buffer = {"out", NETC_INT32, 0, NULL, result};
    return netc_session_run_into(session, &input, 1, &buffer, 1);
}

static int32_t run(netc_session *session, int32_t n) {
    int32_t result;
    OK(try_run(session, n, &result));
    return result;
}

static void errors_have_places(void) {
    netc_unit *unit;
    netc_net *net = (netc_net *)&unit;
    size_t line, column;
    OK(netc_unit_new(&unit));
    FAILS(netc_unit_create_net(unit, NULL, &net), NETC_INVALID_ARGUMENT, "no function");
    EXPECT(net == NULL);
    OK(netc_unit_add_import(unit, "layers", "def dense(x, w):\n    return x @ w"));
    OK(netc_unit_define(unit, "m.def",
                        "from layers import dense\ndef f(x: float32[2, 3]):\n    return dense(x, x)"));
    netc_error *error = netc_unit_create_net(unit, "f", &net);
    EXPECT(!strcmp(netc_error_location(error, &line, &column), "layers.def"));
    EXPECT(line == 2 && column == 12 && strstr(netc_error_report(error), "dense(x, x)"));
    FAILS(error, NETC_FAILED, "cannot multiply a [2, 3] matrix by a [2, 3] matrix");

    error = netc_net_load("absent.pb", &net);
    EXPECT(netc_error_location(error, &line, NULL) == NULL && line == 0);
    FAILS(error, NETC_FAILED, "absent.pb");
    netc_unit_free(unit);
}

static void files_compile_save_and_load(void) {
    FILE *file = fopen("twice.def", "w");
    fputs("def main(n):\n    unused = n\n    return 2 * n\n", file);
    fclose(file);
    netc_unit *unit;
    netc_net *net;
    const char *warnings;
    OK(netc_unit_new(&unit));
    OK(netc_unit_define_file(unit, "twice.def"));
    OK(netc_unit_create_net(unit, "main", &net));
    OK(netc_unit_warnings(unit, &warnings));
    EXPECT(strstr(warnings, "`unused`"));
    netc_unit_free(unit);
    OK(netc_net_save(net, "twice.pb"));
    netc_net_free(net);

    char bytes[4096];
    file = fopen("twice.pb", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    FAILS(netc_net_from_bytes(bytes, size - 1, &net), NETC_FAILED, "");
    OK(netc_net_from_bytes(bytes, size, &net));
    netc_session *session = start(net);
    EXPECT(run(session, 21) == 42);
    netc_session_free(session);
}

static void every_dtype_goes_through(void) {
    const size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16}, shape[] = {1, 2};
    _Alignas(16) unsigned char bytes[32] = {1, 0, 1, 1};
    netc_session *session = start(compile("def main(x):\n    return x.T"));
    for (netc_dtype dtype = NETC_BOOL; dtype <= NETC_COMPLEX128; dtype++) {
        netc_tensor x = {"x", dtype, 2, shape, bytes}, y;
        netc_tensors *results;
        OK(netc_session_run(session, &x, 1, &results));
        OK(netc_tensors_at(results, 0, &y));
        EXPECT(netc_tensors_count(results) == 1 && !strcmp(y.name, "out"));
        EXPECT(y.dtype == dtype && y.rank == 2 && y.shape[0] == 2 && y.shape[1] == 1);
        EXPECT(!memcmp(y.data, bytes, 2 * sizes[dtype - NETC_BOOL]));
        FAILS(netc_tensors_at(results, 1, &y), NETC_INVALID_ARGUMENT, "out of range");
        FAILS(netc_tensors_find(results, "y", &y), NETC_INVALID_ARGUMENT, "no tensor called `y`");
        netc_tensors_free(results);
    }
    netc_session_free(session);
}

static void bad_arguments_are_errors(void) {
    netc_session *session = start(compile("def main(x):\n    return x"));
    netc_tensors *results;
    size_t two = 2, none = 0, huge[] = {SIZE_MAX, SIZE_MAX};
    _Alignas(8) unsigned char bytes[16] = {2};
    struct {
        netc_tensor input;
        const char *words;
    } cases[] = {
        {{NULL, NETC_INT8, 0, NULL, bytes}, "`name` is NULL"},
        {{"\xff", NETC_INT8, 0, NULL, bytes}, "not UTF-8"},
        {{"x", 99, 0, NULL, bytes}, "99 is no dtype"},
        {{"x", NETC_INT8, 1, NULL, bytes}, "`shape` is NULL"},
        {{"x", NETC_INT8, 1, &two, NULL}, "`data` is NULL"},
        {{"x", NETC_INT8, 2, huge, bytes}, "past the limit"},
        {{"x", NETC_INT32, 1, &two, bytes + 1}, "not aligned"},
        {{"x", NETC_BOOL, 1, &two, bytes}, "a bool is 2"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        FAILS(netc_session_run(session, &cases[at].input, 1, &results), NETC_INVALID_ARGUMENT, cases[at].words);
    }
    netc_tensor x = {"x", NETC_INT8, 1, &two, bytes}, empty = {"x", NETC_INT8, 1, &none, NULL};
    netc_buffer over = {"out", NETC_INT8, 1, &two, bytes + 1}, wide = {"out", NETC_INT32, 1, &two, bytes + 8};
    netc_buffer nothing = {"out", NETC_INT8, 1, &none, NULL};
    FAILS(netc_session_run_into(session, &x, 1, &over, 1), NETC_INVALID_ARGUMENT, "overlaps `x`");
    FAILS(netc_session_run_into(session, &x, 1, &wide, 1), NETC_FAILED, "its buffer is int32[2]");
    OK(netc_session_run_into(session, &empty, 1, &nothing, 1));
    FAILS(netc_session_run(session, NULL, 0, &results), NETC_FAILED, "`x` is missing");
    FAILS(netc_session_run(NULL, &x, 1, &results), NETC_INVALID_ARGUMENT, "`session` is NULL");
    FAILS(netc_session_run(session, &x, 1, NULL), NETC_INVALID_ARGUMENT, "`made` is NULL");
    FAILS(netc_session_set_timeout(session, -1), NETC_INVALID_ARGUMENT, "-1 s");
    netc_session_free(session);
    netc_session_free(NULL);
}

static void globals_last_and_can_be_saved(void) {
    netc_session *session = start(compile(
        "def main(n):\n    global total = int32(0)\n    total += n\n    assert total < 100, 'too many'\n    return total"));
    netc_tensors *kept, *loaded;
    int32_t fifty = 50, result = -1;
    EXPECT(run(session, 3) == 3 && run(session, 4) == 7);
    FAILS(try_run(session, 99, &result), NETC_FAILED, "too many");
    EXPECT(result == -1);
    OK(netc_session_globals(session, &kept));
    OK(netc_tensors_save(kept, "state.npz"));
    netc_tensors_free(kept);

    OK(netc_session_set_global(session, &(netc_tensor){"total", NETC_INT32, 0, NULL, &fifty}));
    EXPECT(run(session, 1) == 51);
    OK(netc_session_run(session, &(netc_tensor){"n", NETC_INT32, 0, NULL, &(int32_t){0}}, 1, &kept));
    FAILS(netc_session_set_globals(session, kept), NETC_FAILED, "no global called `out`");
    netc_tensors_free(kept);
    EXPECT(run(session, 1) == 52);
    OK(netc_session_set_globals(session, NULL));
    EXPECT(run(session, 1) == 1);
    OK(netc_tensors_load("state.npz", &loaded));
    OK(netc_session_set_globals(session, loaded));
    netc_tensors_free(loaded);
    EXPECT(run(session, 1) == 8);
    netc_session_free(session);
}

// Reads the file that the test above writes.
static void constants_are_fixed(void) {
    netc_net *net = compile("def main(n: int32, m, total, k, w):\n    return n + m.total * total + k + w"), *init;
    netc_builder *builder;
    netc_program *program;
    netc_session *session;
    netc_tensors *weights;
    const char *signature;
    FILE *file = fopen("init.pbtxt", "w");
    fputs("op { type: 'GivenTensorIntFill' output: 'w' arg { name: 'values' ints: 1000 } }", file);
    fclose(file);
    OK(netc_net_load("init.pbtxt", &init));
    OK(netc_tensors_load("state.npz", &weights));
    OK(netc_builder_new(net, &builder));
    OK(netc_builder_init(builder, init));
    OK(netc_builder_constants(builder, "m", weights));
    OK(netc_builder_constants(builder, NULL, weights));
    OK(netc_builder_constant(builder, &(netc_tensor){"k", NETC_INT32, 0, NULL, &(int32_t){100}}));
    OK(netc_builder_build(builder, &program));
    netc_builder_free(builder);
    netc_tensors_free(weights);
    netc_net_free(init);
    netc_net_free(net);

    EXPECT(!strcmp(netc_program_input_name(program, 0), "n") && !netc_program_input_name(program, 1));
    EXPECT(!strcmp(netc_program_output_name(program, 0), "out") && !netc_program_output_name(program, 1));
    OK(netc_program_signature(program, &signature));
    EXPECT(strstr(signature, "-> (out: int32)"));
    OK(netc_session_new(program, &session));
    EXPECT(run(session, 1) == 1150);
    netc_session_free(session);
    netc_program_free(program);
}

static void keep(const char *text, void *context) { strcat(context, text); }

static void prints_and_seeds(void) {
    netc_session *session = start(compile("def main(n):\n    print('n is', n)\n    return int32(uniform([]) * 1e9)"));
    char printed[64] = "";
    OK(netc_session_set_printer(session, keep, printed));
    OK(netc_session_set_seed(session, 7));
    int32_t first = run(session, 5);
    OK(netc_session_set_printer(session, NULL, NULL));
    EXPECT(run(session, 6) != first && !strcmp(printed, "n is 5\n"));
    OK(netc_session_set_seed(session, 7));
    EXPECT(run(session, 5) == first);
    netc_session_free(session);
}

static void *cancel(void *canceller) {
    netc_canceller_cancel(canceller);
    return NULL;
}

static void limits_end_a_run(void) {
    netc_session *session = start(compile(
        "def main(n):\n    while n < 0:\n        n = n % 7 - 7\n    return int32(sum(sort(uniform([n]))) >= 0)"));
    netc_canceller *canceller;
    pthread_t thread;
    int32_t result;
    OK(netc_canceller_new(session, &canceller));
    EXPECT(!pthread_create(&thread, NULL, cancel, canceller));
    FAILS(try_run(session, -1, &result), NETC_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    netc_canceller_free(canceller);

    OK(netc_session_set_timeout(session, 0.05));
    FAILS(try_run(session, -1, &result), NETC_TIMED_OUT, "0.05 s");
    OK(netc_session_set_timeout(session, 0));
    OK(netc_session_set_memory_limit(session, 32 << 20));
    FAILS(try_run(session, 1 << 28, &result), NETC_OUT_OF_MEMORY, "memory limit");
    EXPECT(run(session, 10) == 1);
    netc_session_free(session);
}

static void a_forked_child_goes_on(void) {
    netc_session *session = start(compile(
        "def main(n):\n    while n < 0:\n        n = n % 7 - 7\n    x = ones([n, n])\n    return int32((x @ x)[0, 0] + min(x @ x))"));
    OK(netc_session_set_threads(session, 2));
    EXPECT(run(session, 300) == 600);
    for (int runs = 0; runs < 2; runs++) {
        int status;
        if (fork() == 0) {
            alarm(600);
            EXPECT(!runs || run(session, 300) == 600);
            netc_session_free(session);
            _exit(0);
        }
        EXPECT(wait(&status) > 0 && status == 0);
    }
    netc_session_free(session);
}

int main(void) {
    EXPECT(strchr(netc_version(), '.'));
    errors_have_places();
    files_compile_save_and_load();
    every_dtype_goes_through();
    bad_arguments_are_errors();
    globals_last_and_can_be_saved();
    constants_are_fixed();
    prints_and_seeds();
    limits_end_a_run();
    a_forked_child_goes_on();
}
