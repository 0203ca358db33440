//! What functions of the C library do.

use haloscope_scoping::program::{Expression, Kind, LIBRARY, Line, Operator, Place, Step};

use crate::{ENDS, KEEPS_STATE, PRINTS, forbidden, is_among, runtime_call};

/// Each also with an `f` or an `l` after it.
const MATHEMATICS: &str = "abs labs llabs fabs sqrt cbrt hypot pow exp exp2 exp10 expm1 log log2 log10 log1p \
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc tgamma floor ceil trunc round lround \
    llround rint lrint nearbyint fmod remainder fma fdim copysign ldexp scalbn nextafter isnan isinf isinf_sign \
    isfinite isnormal signbit inf huge_val nan j0 j1 jn y0 y1 yn creal cimag cabs carg conj cexp clog csqrt cpow \
    csin ccos real imag norm arg polar clamp popcount clz ctz tolower toupper epsilon infinity lowest";
const INPUT_AND_OUTPUT: &str = "printf fprintf vprintf vfprintf puts fputs putchar putc fputc fwrite fflush perror \
    scanf fscanf getchar getc fgetc fgets fread fopen fclose fseek read write";
const STATEFUL: &str = "rand srand random srandom drand48 lrand48 mrand48 srand48 strtok";

/// Reads or writes any part of what the pointer leads to.
pub fn touch(pointer: Expression, writes: bool, line: Line) -> Expression {
    let place = Place::behind(pointer, Kind::Narrow, line).then(Step::Anywhere, Kind::Narrow);
    if writes {
        Expression::assign(place, Expression::opaque(Vec::new()))
    } else {
        Expression::Load(place)
    }
}

pub fn function(
    name: &str,
    kind: Kind,
    line: Line,
    arguments: Vec<Expression>,
) -> Option<Expression> {
    if let Some(known) = runtime_call(&name.to_lowercase(), line, &arguments) {
        return Some(known);
    }
    let stem = name.strip_suffix(['f', 'l']).unwrap_or(name);
    let through = |position: usize, writes| touch(arguments[position].clone(), writes, line);
    let extreme =
        |operator| Expression::binary(operator, arguments[0].clone(), arguments[1].clone());
    Some(match (name, arguments.len()) {
        ("min" | "fmin" | "fminf" | "fminl", 2) => extreme(Operator::Min),
        ("max" | "fmax" | "fmaxf" | "fmaxl", 2) => extreme(Operator::Max),
        ("min" | "max", 0 | 1) => Expression::Pure(name.to_owned(), kind, arguments),
        ("expect", 2) => arguments[0].clone(),
        ("malloc" | "calloc" | "aligned_alloc" | "alloca", _) => Expression::Allocate(arguments),
        ("posix_memalign", 3) => {
            let Expression::Address(pointer) = &arguments[0] else { return None };
            let new = Expression::Allocate(arguments[1..].to_vec());
            Expression::opaque(vec![Expression::assign(pointer.clone(), new)])
        }
        ("free", 1) => through(0, true),
        ("memcpy" | "memmove", 3) => {
            Expression::opaque(vec![arguments[2].clone(), through(1, false), through(0, true)])
        }
        ("memset", 3) => Expression::opaque([&arguments[1..], &[through(0, true)]].concat()),
        ("strlen" | "atoi" | "atol" | "atof", 1) => {
            Expression::Pure(LIBRARY.into(), kind, vec![through(0, false)])
        }
        ("strcmp" | "strncmp" | "memcmp", 2..) => Expression::Pure(
            LIBRARY.into(),
            kind,
            [&arguments[2..], &[through(0, false), through(1, false)]].concat(),
        ),
        ("exit", _) => forbidden(ENDS, line, arguments),
        _ if is_among(MATHEMATICS, name) || is_among(MATHEMATICS, stem) => {
            Expression::Pure(name.to_owned(), kind, arguments)
        }
        _ if is_among(INPUT_AND_OUTPUT, name) => forbidden(PRINTS, line, arguments),
        _ if is_among(STATEFUL, name) => {
            forbidden(format!("calls `{name}`, {KEEPS_STATE}"), line, arguments)
        }
        _ => return None,
    })
}
