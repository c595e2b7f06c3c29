//! The `.h` file, which is also the function's manual.

use super::errors::COMMON;
use super::ports::{Port, Ports};
use super::version::Version;
use crate::loops::c::{CType, comment};

const START: &str = "/* Written by netc. */

#ifndef $MODEL_H_INCLUDED
#define $MODEL_H_INCLUDED

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern \"C\" {
#endif

";

const CONTEXT: &str = "/* Start it as zeros. Calls with different contexts may run at the same time. */
typedef struct $model_context {
    /* All memory comes from the buffer if there is one, or else from `allocate`, or else from `malloc`.
       Change neither while the context holds results or globals. */
    void *buffer;
    size_t buffer_size;
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    /* Gets the text of prints in pieces, line breaks included. With none they are dropped. */
    void (*print)(void *user, const char *text, size_t length);
    void *user;
    /* Calls raise this to a size of buffer that has been enough for them. */
    size_t buffer_used;
";

const OWN: &str = "    /* Not for callers. */
    struct {
        struct $model_block *live, *kept, *spare;
        size_t top;
";

const END: &str = "
/* The message for what $model returned, after its place in the source if it has one. */
const char *$model_error(int number);

/* Frees what a context holds. The next call with it is like the first. */
void $model_release($model_context *context);

#ifdef __cplusplus
}
#endif

#endif
";

/// What the size of the buffer is written with.
const MACROS: [(&str, &str); 5] = [
    ("$MODEL_BLOCK", "(bytes) (($MODEL_GREATER((int64_t)1 * bytes, 0) + 127) / 64 * 64)"),
    ("$MODEL_GREATER", "(a, b) ((a) > (b) ? (a) : (b))"),
    ("$MODEL_LESSER", "(a, b) ((a) < (b) ? (a) : (b))"),
    ("$MODEL_FLOOR_DIV", "(a, b) ((a) / (b) - ((a) % (b) < 0))"),
    ("$MODEL_BROADCAST", "(a, b) ((a) == 1 ? (b) : (a))"),
];

/// `buffer` defines the macro for the size of a buffer, if that can be known.
pub(super) fn text(ports: &Ports, versions: &[Version], buffer: Option<String>) -> String {
    let mut text = ports.named(START);
    for ((name, _), number) in COMMON.iter().zip(1..) {
        text += &ports.named(&format!("#define $MODEL_{name} {number}\n"));
    }
    text += &ports.named(&match buffer {
        Some(buffer) => {
            let used =
                MACROS.iter().enumerate().filter(|&(at, it)| at < 2 || buffer.contains(it.0));
            let macros =
                String::from_iter(used.map(|(_, (name, rest))| format!("#define {name}{rest}\n")));
            format!("\n{macros}\n/* A buffer of this size is enough for any call. */\n{buffer}\n\n")
        }
        None => "\n/* Only a run can tell how large a buffer it needs. */\n\n".into(),
    });
    for port in ports.results.iter().filter(|port| port.is_list) {
        text +=
            &format!("struct {}_{}_item {{ {} }};\n\n", ports.name, port.identifier, members(port));
    }
    text += &context(ports, versions);
    text + &manual(ports, versions) + &ports.prototype(&ports.name) + ";\n" + &ports.named(END)
}

/// Those of a tensor whose size only a run can tell.
fn members(port: &Port) -> String {
    let shape =
        if port.rank > 0 { format!(" int64_t shape[{}];", port.rank) } else { String::new() };
    format!("{};{shape}", CType::Constants(port.dtype).variable("data"))
}

fn context(ports: &Ports, versions: &[Version]) -> String {
    let (mut text, draws) = (ports.named(CONTEXT), versions.iter().any(|version| version.draws));
    text.extend(draws.then_some(
        "    /* The first call starts the random draws from this. */\n    uint64_t seed;\n",
    ));
    let member = |port: &Port| {
        let (name, ty) = (&port.identifier, CType::Number(port.dtype));
        match port.numbers() {
            _ if port.is_list => format!(
                "struct {{ const struct {}_{name}_item *items; int64_t length; }} {name}",
                ports.name
            ),
            _ if port.is_scalar() => ty.variable(name),
            Some(count) => format!("{ty} {name}[{}]", count.max(1)),
            None => format!("struct {{ {} }} {name}", members(port)),
        }
    };
    let results = Vec::from_iter(ports.results.iter().filter(|port| port.shape.is_none()));
    for (name, remark, own) in [
        ("results", "They last until another call succeeds.", results),
        ("globals", "A call that fails leaves them as they were.", ports.globals.iter().collect()),
    ] {
        if !own.is_empty() {
            let members = String::from_iter(
                own.into_iter().map(|port| format!("        {};\n", member(port))),
            );
            text += &format!("    /* {remark} */\n    struct {{\n{members}    }} {name};\n");
        }
    }
    text.extend(ports.has_first_values.then_some("    /* While this is false, a call gives globals their first values. */\n    bool has_globals;\n"));
    text += &ports.named(OWN);
    text.extend(draws.then_some("        uint64_t draws[4];\n"));
    text + &ports.named("    } own;\n} $model_context;\n\n")
}

/// The comment before the function.
fn manual(ports: &Ports, versions: &[Version]) -> String {
    let mut text = ports.named(
        "/* Returns 0, or a number for $model_error. Arrays are dense and in row-major order,\n",
    );
    text += "   and a result overlaps nothing else.";
    text += if ports.needs_context {
        " The context must not be NULL.\n"
    } else {
        " The context may be NULL.\n"
    };
    text.extend(
        versions.iter().any(|version| version.prints).then_some("   The program prints.\n"),
    );
    let all = || ports.inputs.iter().chain(&ports.results).chain(&ports.globals);
    text.extend(
        all()
            .any(|it| it.dtype.is_complex())
            .then_some("   A complex number is its real part and then its imaginary part.\n"),
    );
    let has_halves = all().any(|it| it.dtype == crate::kernels::DType::Float16);
    text.extend(has_halves.then_some("   A float16 is its 16 bits.\n"));
    let (given, kept) = ports.results.iter().partition(|port| port.shape.is_some());
    let (supplied, others) = ports.globals.iter().partition(|port| port.is_supplied);
    let sections: [(_, Vec<&Port>); 5] = [
        ("Inputs", ports.inputs.iter().collect()),
        ("Results", given),
        ("Results in the context", kept),
        ("Globals", others),
        ("Globals that the caller sets", supplied),
    ];
    for (title, ports) in sections.into_iter().filter(|it| !it.1.is_empty()) {
        text += &format!("\n   {title}:\n");
        text.extend(ports.into_iter().map(|port| format!("     {}\n", comment(&described(port)))));
    }
    text + " */\n"
}

/// As in `m_w: float32[N, 3], which is m/w`.
fn described(port: &Port) -> String {
    let sizes = match &port.shape {
        Some(shape) => Vec::from_iter(shape.iter().map(|size| &*size.shown)),
        None => vec!["_"; port.rank],
    };
    let shape = if sizes.is_empty() { String::new() } else { format!("[{}]", sizes.join(", ")) };
    let original = if port.name == port.identifier {
        String::new()
    } else {
        format!(", which is {}", port.name)
    };
    format!(
        "{}: {}{}{shape}{original}",
        port.identifier,
        if port.is_list { "list of " } else { "" },
        port.dtype
    )
}
