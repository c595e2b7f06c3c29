//! The `.c` file.

use rustc_hash::FxHashSet;

use super::ports::Ports;
use super::version::{Version, Writer, size_check};
use crate::kernels::{Array, MAX_BYTES};
use crate::loops::c::{CType, Library, identifiers, literal, quoted};
use crate::tensor::elements;

const LIBRARY: [&str; 6] = [
    include_str!("library/memory.c"),
    include_str!("library/list.c"),
    include_str!("library/algebra.c"),
    include_str!("library/order.c"),
    include_str!("library/random.c"),
    include_str!("library/text.c"),
];

const START: &str = r#"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined __FAST_MATH__ || (defined __FINITE_MATH_ONLY__ && __FINITE_MATH_ONLY__)
#error "this file relies on NaN, infinities and the order of sums, so it cannot have -ffast-math"
#endif

/* Each product is rounded, as it is in netc, unless the code says otherwise. */
#if defined __GNUC__ && !defined __clang__
#pragma GCC optimize("fp-contract=off")
#elif !defined _MSC_VER
#pragma STDC FP_CONTRACT OFF
#endif

"#;

const HAS_VECTORS: &str = "#if defined __GNUC__ && defined __x86_64__ && defined __AVX2__ && defined __FMA__ && \\\n    \
    !defined __OPTIMIZE_SIZE__ && !defined $MODEL_PLAIN\n";

/// The width of a table's lines.
const WIDTH: usize = 100;

pub(super) fn text(stem: &str, writer: &Writer, versions: &[Version]) -> String {
    let ports = writer.ports;
    let limits = format!(
        "//> NETC_MAX_BYTES\n#define NETC_MAX_BYTES INT64_C({MAX_BYTES})\n//> NETC_MAX_RANK\n#define NETC_MAX_RANK {}\n",
        writer.rank + 1
    );
    let pieces = LIBRARY.map(|text| &text[text.find("//> ").unwrap_or(0)..]).concat() + &limits;
    let (mut library, mut written) = (Library::new(&ports.named(&pieces)), FxHashSet::default());
    // Some code, after what it is the first to need.
    let mut linked = |library: &mut Library, code: String| {
        let read = FxHashSet::from_iter(identifiers(&code));
        let tables = writer
            .tables
            .values()
            .filter(|(name, _)| read.contains(&**name) && written.insert(name));
        let tables = String::from_iter(tables.map(|(name, array)| table(name, array)));
        library.link(&code) + &tables + &code
    };
    let [plain, tuned] = [false, true].map(|is_tuned| {
        let own = versions.iter().rev().filter(|version| version.is_tuned == is_tuned);
        String::from_iter(own.map(|it| {
            format!(
                "/* {} */\nstatic {}\n{{\n{}}}\n\n",
                it.purpose,
                ports.prototype(&it.name),
                it.body
            )
        }))
    });
    let mut probe = Library::new(&ports.named(&pieces));
    probe.link(&[&*plain, &tuned].concat());
    let interface = interface(writer, versions, probe.has_linked("netc_allocate"));

    let mut text = format!(
        "/* Written by netc. The header says how to call it. */\n\n#include \"{stem}.h\"\n{START}"
    );
    text += &linked(&mut library, plain + &interface);
    if !tuned.is_empty() {
        text += "/* The rest is only for speed, on processors with AVX2. */\n";
        text +=
            &(ports.named(HAS_VECTORS) + "#define NETC_HAS_VECTORS\n#include <immintrin.h>\n\n");
        text += &(linked(&mut library, tuned) + "#endif\n\n");
    }
    text.extend((versions.len() > 1).then(|| chooser(ports, versions)));
    text.trim_end().to_owned() + "\n"
}

fn table(name: &str, array: &Array<'static>) -> String {
    let dtype = array.dtype().part();
    let mut numbers = match array.dtype().is_complex() {
        true => {
            let [real, imaginary] = [0, 1].map(|part| array.clone().part(part));
            elements(&real).zip(elements(&imaginary)).flat_map(<[_; 2]>::from).collect()
        }
        false => Vec::from_iter(elements(array)),
    };
    // C has no empty arrays.
    numbers.resize(numbers.len().max(1), 0);
    let (mut text, mut column) =
        (format!("static const {} {name}[{}] = {{", CType::Number(dtype), numbers.len()), WIDTH);
    for bits in numbers {
        let word = format!(" {},", literal(dtype, bits));
        if column + word.len() > WIDTH {
            text += "\n   ";
            column = 3;
        }
        text += &word;
        column += word.len();
    }
    text + "\n};\n\n"
}

fn arguments(ports: &Ports) -> String {
    Vec::from_iter(ports.parameters().into_iter().map(|it| it.0)).join(", ")
}

fn function(head: &str, lines: impl IntoIterator<Item = String>) -> String {
    format!(
        "{head}\n{{\n{}}}\n\n",
        String::from_iter(lines.into_iter().map(|line| format!("    {line}\n")))
    )
}

/// The functions that the header declares.
fn interface(writer: &Writer, versions: &[Version], allocates: bool) -> String {
    let (ports, name, mut text) = (writer.ports, &writer.ports.name, String::new());
    let mut names = ports.names.clone();
    let [local, error, before] = ["local", "error", "draws"].map(|wanted| names.fresh(wanted));
    let version = match versions {
        [only] => only.name.clone(),
        _ => format!("{name}_choose"),
    };
    text.extend((versions.len() > 1).then(|| format!("static {};\n\n", ports.prototype(&version))));

    let draws = versions.iter().any(|version| version.draws);
    let mut lines = Vec::from_iter(ports.dimensions.iter().map(|it| size_check(ports, &it.1)));
    match ports.needs_context {
        true => lines.push(ports.named("if (!context) return $MODEL_NEEDS_CONTEXT;")),
        false => lines.extend([
            format!("{name}_context {local} = {{0}};"),
            format!("if (!context) context = &{local};"),
        ]),
    }
    if draws {
        lines.extend([
            format!("uint64_t {before}[4];"),
            format!("memcpy({before}, context->own.draws, sizeof {before});"),
        ]);
        lines.push("netc_seed(context->own.draws, context->seed);".into());
    }
    lines.push(format!("const int {error} = {version}({});", arguments(ports)));
    lines.extend(
        draws.then(|| {
            format!("if ({error}) memcpy(context->own.draws, {before}, sizeof {before});")
        }),
    );
    // A context of the call's own keeps nothing.
    let keeps =
        if ports.needs_context { String::new() } else { format!(" && context != &{local}") };
    lines.extend(allocates.then(|| format!("netc_finish(context, !{error}{keeps});")));
    lines.push(format!("return {error};"));
    text += &function(&ports.prototype(name), lines);

    let messages = writer.errors.messages.iter().enumerate();
    let mut lines = vec!["static const char *const messages[] = {".to_owned()];
    lines.extend(
        messages.map(|(number, message)| format!("    /* {number} */ {},", quoted(message))),
    );
    let count = writer.errors.messages.len();
    lines.extend([
        "};".into(),
        format!("return number >= 0 && number < {count} ? messages[number] : \"unknown error\";"),
    ]);
    text += &function(&format!("const char *{name}_error(int number)"), lines);

    let has_results = ports.results.iter().any(|result| result.shape.is_none());
    let members = [("results", has_results), ("globals", !ports.globals.is_empty()), ("own", true)];
    let mut lines = vec!["if (!context) return;".to_owned()];
    lines.extend(allocates.then(|| "netc_finish(context, true);".into()));
    lines.extend(
        members
            .iter()
            .filter(|it| it.1)
            .map(|(it, _)| format!("memset(&context->{it}, 0, sizeof context->{it});")),
    );
    lines.extend(ports.has_first_values.then(|| "context->has_globals = false;".into()));
    text + &function(&format!("void {name}_release({name}_context *context)"), lines)
}

/// Calls the first version that suits.
fn chooser(ports: &Ports, versions: &[Version]) -> String {
    let mut text = format!("static {}\n{{\n", ports.prototype(&format!("{}_choose", ports.name)));
    for (at, version) in versions.iter().enumerate() {
        let sizes = version.sizes.iter().map(|[name, size]| format!("{name} == {size}"));
        let conditions = Vec::from_iter(version.conditions.iter().cloned().chain(sizes));
        let is_sure = conditions.is_empty() || at + 1 == versions.len();
        let test = if is_sure {
            String::new()
        } else {
            format!("if ({})\n        ", conditions.join(" && "))
        };
        let statement = format!("    {test}return {}({});\n", version.name, arguments(ports));
        text += &if version.is_tuned {
            format!("#ifdef NETC_HAS_VECTORS\n{statement}#endif\n")
        } else {
            statement
        };
    }
    text.replace("#endif\n#ifdef NETC_HAS_VECTORS\n", "") + "}\n"
}
