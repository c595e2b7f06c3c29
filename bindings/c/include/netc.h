// netc: compile, load and run numeric programs. cbindgen writes this file from `src`.
//
// - A function that can fail returns NULL, or an error that you free. A handle that it was to make is then NULL.
// - Free each handle with its own function, in any order. Freeing NULL does nothing.
// - Strings are UTF-8 and end in a zero. No function keeps a pointer that it is given, but for a printer's.
// - NULL where something is needed is an error. Any other pointer must be valid.
// - Any number of threads may use what a function takes as `const`. The rest is for one thread at a time.

#ifndef NETC_H
#define NETC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What sort of error it is. Later versions may add more.
typedef enum netc_status {
  // There is no error.
  NETC_OK = 0,
  // A mistake in a program, a file or the inputs.
  NETC_FAILED = 1,
  // A call that this header does not allow.
  NETC_INVALID_ARGUMENT = 2,
  NETC_TIMED_OUT = 3,
  NETC_CANCELLED = 4,
  // Memory has run out, or the limit on it is reached.
  NETC_OUT_OF_MEMORY = 5,
  // A fault in netc itself.
  NETC_INTERNAL = 6,
} netc_status;

// A net, and the constants that a program is to have.
typedef struct netc_builder netc_builder;

// Ends a session's run from another thread, or from a signal handler.
typedef struct netc_canceller netc_canceller;

// Why a call has failed. Its strings last as long as it does.
typedef struct netc_error netc_error;

// A compiled program, or anyone's NetDef.
typedef struct netc_net netc_net;

// A verified net with its constants and its plans, which all its sessions share.
typedef struct netc_program netc_program;

// Runs a program, and keeps its globals and its buffers from run to run.
typedef struct netc_session netc_session;

// Named tensors that netc owns: the results of a run, the globals of a session, or a file.
typedef struct netc_tensors netc_tensors;

// Functions from any number of source texts, of which each can be made a net.
typedef struct netc_unit netc_unit;

// The type of a tensor's elements: one of `NETC_BOOL` to `NETC_COMPLEX128`.
typedef int32_t netc_dtype;

// A name, and elements in row-major order. It owns none of what it points to.
typedef struct netc_tensor {
  // A field of a Module is `m.w` or `m/w`.
  const char *name;
  netc_dtype dtype;
  size_t rank;
  // May be NULL at rank 0.
  const size_t *shape;
  const void *data;
} netc_tensor;

// Your own memory, as the place for the result of this name.
typedef struct netc_buffer {
  const char *name;
  netc_dtype dtype;
  size_t rank;
  const size_t *shape;
  void *data;
} netc_buffer;

// Takes what a program prints, on the thread that runs it. It must return, and not use the session.
typedef void (*netc_printer)(const char *text, void *context);

// One byte, which is 0 or 1.
#define NETC_BOOL 1

#define NETC_INT8 2

#define NETC_INT16 3

#define NETC_INT32 4

#define NETC_INT64 5

#define NETC_UINT8 6

#define NETC_UINT16 7

#define NETC_UINT32 8

#define NETC_UINT64 9

#define NETC_FLOAT16 10

#define NETC_FLOAT32 11

#define NETC_FLOAT64 12

// The real part, and then the imaginary one.
#define NETC_COMPLEX64 13

#define NETC_COMPLEX128 14

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library, such as "0.1.0".
const char *netc_version(void);

// `NETC_OK` for NULL.
enum netc_status netc_error_status(const struct netc_error *error);

// What is wrong, without the place.
const char *netc_error_message(const struct netc_error *error);

// All that the `netc` command would print: each message, with its lines of source.
const char *netc_error_report(const struct netc_error *error);

// The name of the file, or NULL if the error has no place. `line` and `column` count from 1, and may be NULL.
const char *netc_error_location(const struct netc_error *error,
                                size_t *line,
                                size_t *column);

void netc_error_free(struct netc_error *error);

// Reads a `.npz`, `.safetensors` or `.json` file.
struct netc_error *netc_tensors_load(const char *path, struct netc_tensors **made);

// Writes such a file, which is replaced whole or not at all.
struct netc_error *netc_tensors_save(const struct netc_tensors *tensors, const char *path);

// 0 for NULL.
size_t netc_tensors_count(const struct netc_tensors *tensors);

// Makes `found` show one of them, for as long as `tensors` lasts.
struct netc_error *netc_tensors_at(const struct netc_tensors *tensors,
                                   size_t index,
                                   struct netc_tensor *found);

// The same, by name.
struct netc_error *netc_tensors_find(const struct netc_tensors *tensors,
                                     const char *name,
                                     struct netc_tensor *found);

void netc_tensors_free(struct netc_tensors *tensors);

struct netc_error *netc_unit_new(struct netc_unit **made);

// Adds the functions of `source`, which is Python if `name` ends in `.py`. It reads no file.
struct netc_error *netc_unit_define(struct netc_unit *unit, const char *name, const char *source);

// Adds the functions of a file, which can also import the files beside it.
struct netc_error *netc_unit_define_file(struct netc_unit *unit, const char *path);

// Makes `source` what `import module` means from now on. It is Python if `module` ends in `.py`.
struct netc_error *netc_unit_add_import(struct netc_unit *unit,
                                        const char *module,
                                        const char *source);

// Compiles the function `entry`. NULL means `main`, or else the last function.
struct netc_error *netc_unit_create_net(struct netc_unit *unit,
                                        const char *entry,
                                        struct netc_net **made);

// Gives the reports of all warnings so far, or "". They last until the next call of this on `unit`.
struct netc_error *netc_unit_warnings(struct netc_unit *unit, const char **reports);

void netc_unit_free(struct netc_unit *unit);

// Reads a `.pbtxt` or `.prototxt` file as text, a `.json` file as JSON, and any other as binary.
struct netc_error *netc_net_load(const char *path, struct netc_net **made);

// Decodes what a `.pb` file holds.
struct netc_error *netc_net_from_bytes(const void *bytes, size_t size, struct netc_net **made);

// Writes a `.pb`, `.pbtxt` or `.json` file, which is replaced whole or not at all.
struct netc_error *netc_net_save(const struct netc_net *net, const char *path);

void netc_net_free(struct netc_net *net);

// Verifies a net, all of whose inputs each run gives.
struct netc_error *netc_program_new(const struct netc_net *net, struct netc_program **made);

// The name of a parameter for which there is no constant, or NULL past the last.
const char *netc_program_input_name(const struct netc_program *program, size_t index);

// The name of a result, or NULL past the last. A run gives a Module or a list as `name/field`.
const char *netc_program_output_name(const struct netc_program *program, size_t index);

// Gives a text such as `main(x: float32[N, 3]) -> (y: float32[N])`, which lasts as long as `program`.
struct netc_error *netc_program_signature(const struct netc_program *program,
                                          const char **text);

void netc_program_free(struct netc_program *program);

struct netc_error *netc_builder_new(const struct netc_net *net, struct netc_builder **made);

// Fixes an input to a copy of `value`. What depends only on constants is prepared once.
struct netc_error *netc_builder_constant(struct netc_builder *builder,
                                         const struct netc_tensor *value);

// Fixes the fields of the input `module`, or with NULL the inputs of the tensors' own names.
// The elements are shared, and not copied.
struct netc_error *netc_builder_constants(struct netc_builder *builder,
                                          const char *module,
                                          const struct netc_tensors *values);

// Sets a Caffe2 init net, which runs once. What it writes and the net reads become constants.
struct netc_error *netc_builder_init(struct netc_builder *builder, const struct netc_net *init);

// Verifies the net and the constants, and runs the init net.
struct netc_error *netc_builder_build(const struct netc_builder *builder,
                                      struct netc_program **made);

void netc_builder_free(struct netc_builder *builder);

struct netc_error *netc_session_new(const struct netc_program *program, struct netc_session **made);

// Runs the program, and copies no input. The first run with new dtypes or shapes plans the net.
// After an error the session and its globals are as they were.
struct netc_error *netc_session_run(struct netc_session *session,
                                    const struct netc_tensor *inputs,
                                    size_t input_count,
                                    struct netc_tensors **made);

// The same, but each result that a buffer names is copied there, and the others are dropped.
// A buffer has its result's dtype and shape, and overlaps nothing. An error leaves all as they were.
struct netc_error *netc_session_run_into(struct netc_session *session,
                                         const struct netc_tensor *inputs,
                                         size_t input_count,
                                         const struct netc_buffer *buffers,
                                         size_t buffer_count);

// The globals that are set, as they are now, flattened as results are.
struct netc_error *netc_session_globals(const struct netc_session *session,
                                        struct netc_tensors **made);

// Replaces all globals with those of `netc_session_globals` or of a file. NULL leaves none set.
struct netc_error *netc_session_set_globals(struct netc_session *session,
                                            const struct netc_tensors *globals);

// Gives one global, or a field of one, a copy of `value`.
struct netc_error *netc_session_set_global(struct netc_session *session,
                                           const struct netc_tensor *value);

// The most threads that a run uses, the caller's included. At first, one for each core.
struct netc_error *netc_session_set_threads(struct netc_session *session, size_t threads);

// Starts the random draws again from `seed`, which is 0 at first.
struct netc_error *netc_session_set_seed(struct netc_session *session, uint64_t seed);

// Makes a run that takes longer fail. Planning counts. 0 means no limit, as at first.
struct netc_error *netc_session_set_timeout(struct netc_session *session, double seconds);

// Makes a run that needs more for its tensors or its planning fail. 0 means no limit, as at first.
struct netc_error *netc_session_set_memory_limit(struct netc_session *session, size_t bytes);

// Sends prints to `printer`, with their line ends. With NULL they are dropped, as at first.
struct netc_error *netc_session_set_printer(struct netc_session *session,
                                            netc_printer printer,
                                            void *context);

void netc_session_free(struct netc_session *session);

struct netc_error *netc_canceller_new(const struct netc_session *session,
                                      struct netc_canceller **made);

// Makes the run in progress, or else the next one, fail with `NETC_CANCELLED`.
void netc_canceller_cancel(const struct netc_canceller *canceller);

void netc_canceller_free(struct netc_canceller *canceller);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* NETC_H */
