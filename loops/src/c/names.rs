//! Identifiers that are close to the author's names, and that clash with nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::library::split_suffix;

/// C11 promises only so many significant characters, less room for a number.
const MAX_LENGTH: usize = 56;

/// The keywords of C and C++, and the macros and functions that generated code can meet.
const RESERVED: &str = "I L_ctermid L_cuserid L_tmpnam P_tmpdir alignas alignof and and_eq asm assert auto bitand bitor bool break case catch \
    char class compl complex concept const const_cast consteval constexpr constinit continue co_await \
    co_return co_yield decltype default delete do double dynamic_cast else enum errno explicit export \
    extern false float for fortran friend goto i386 if imaginary inline int linux long \
    math_errhandling memcpy mutable namespace new noexcept noreturn not not_eq nullptr operator or \
    or_eq private protected public register reinterpret_cast requires restrict return short signed \
    sizeof static static_assert static_cast stderr stdin stdout struct switch template this \
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using \
    virtual void volatile while xor xor_eq";

/// The functions of `math.h` that generated code calls, and the others. Each has twins that end in `f` and `l`.
const CALLED: &str =
    "atan2 ceil cos erf exp expm1 fabs floor fmod log log1p pow rint sin sqrt tan tanh";
const MATH: &str = "acos acosh asin asinh atan atanh cabs carg cbrt cexp cimag clog conj copysign cosh \
    cpow creal csqrt drem erfc exp10 exp2 fdim finite fma fmax fmin frexp gamma hypot ilogb isinf isnan \
    j0 j1 jn ldexp lgamma llrint llround log10 log2 logb lrint lround modf nan nearbyint nextafter \
    nexttoward remainder remquo round scalb scalbln scalbn significand sincos sinh tgamma trunc y0 y1 yn";

/// Other names that the C library gives to functions.
const EXTERNAL: &str = "abort abs aligned_alloc alloca atexit atof atoi atol atoll bcmp bcopy bsearch \
    bzero calloc clock close div drand48 exit fclose feof ferror fflush ffs fgetc fgets fopen fork \
    fpclassify fprintf fputc fputs fread free fscanf fseek ftell fwrite getc getchar getenv getline \
    gets index initstate isalpha isdigit isfinite isless isnormal labs ldiv llabs lldiv main malloc \
    memchr memcmp memmove memset offsetof open perror printf putc putchar puts qsort raise rand random \
    read realloc realpath remove rename rewind rindex scanf select setenv setstate signal signbit \
    snprintf sprintf srand srandom sscanf strcat strchr strcmp strcpy strdup strlen strncmp strncpy \
    strstr strtod strtof strtok strtol system time tolower toupper write";

/// Those of one scope.
#[derive(Clone, Default)]
pub struct Names {
    taken: FxHashSet<String>,
    counts: FxHashMap<String, u32>,
}

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

fn is_math(words: &str, name: &str) -> bool {
    is_among(words, name) || name.strip_suffix(['f', 'l']).is_some_and(|it| is_among(words, it))
}

/// None that ends in an underscore is.
fn is_reserved(name: &str) -> bool {
    let capitals = name.bytes().filter(u8::is_ascii_uppercase).count();
    let is_like_macro = name.len() > 2 && capitals > 1 && name == name.to_ascii_uppercase();
    let has_mark = name.starts_with("netc_")
        || name.len() > 4 && name.ends_with("_t")
        || split_suffix(name).is_some();
    (is_like_macro || has_mark || is_among(RESERVED, name) || is_math(CALLED, name))
        && !name.ends_with('_')
}

impl Names {
    /// The ASCII identifier that is most like `name`.
    pub fn identifier(name: &str) -> String {
        let mut plain = String::new();
        for c in name.chars() {
            match c {
                _ if plain.len() >= MAX_LENGTH => break,
                _ if c.is_ascii_alphanumeric() => plain.push(c),
                _ if c.is_alphanumeric() => plain += &format!("u{:04x}", u32::from(c)),
                _ if plain.is_empty() || plain.ends_with('_') => {}
                _ => plain.push('_'),
            }
        }
        if plain.starts_with(|c: char| c.is_ascii_alphabetic()) {
            plain
        } else {
            format!("v{plain}")
        }
    }

    /// Whether a function that others link to may have this identifier, and others that start with it.
    pub fn can_export(name: &str) -> bool {
        let lower = name.to_ascii_lowercase();
        !(is_reserved(name) && (is_reserved(&lower) || ["EOF", "NAN", "NULL"].contains(&name))
            || lower == "netc"
            || is_math(MATH, name)
            || is_among(EXTERNAL, name))
    }

    /// Takes an identifier as it is.
    pub fn reserve(&mut self, name: impl Into<String>) {
        self.taken.insert(name.into());
    }

    pub fn fresh(&mut self, wanted: &str) -> String {
        let mut stem = Self::identifier(wanted);
        stem.extend(is_reserved(&stem).then_some('_'));
        if self.taken.insert(stem.clone()) {
            return stem;
        }
        self.numbered(&format!("{}_", stem.trim_end_matches('_')), 2)
    }

    /// For a value that has no name of the author's: `t1`, `t2` and so on.
    pub fn temporary(&mut self, stem: &str) -> String {
        self.numbered(stem, 1)
    }

    fn numbered(&mut self, stem: &str, first: u32) -> String {
        let count = self.counts.entry(stem.into()).or_insert(first);
        loop {
            let name = format!("{stem}{count}");
            *count += 1;
            if split_suffix(&name).is_none() && self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
