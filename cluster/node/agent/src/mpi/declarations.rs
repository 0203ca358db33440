//! Compares MPI buffers with the variables that the program declared.
//!
//! MPI sees only an address, so it cannot tell that a count overruns an array or that
//! `MPI_DOUBLE` describes an `int`. The debug information can. Where that is missing or unclear,
//! nothing is reported.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use haloscope_base::Severity;
use haloscope_binary::types::{Scalar, Spot, Type};
use haloscope_binary::variables::{Module, Variable};
use haloscope_mpi_record::{Basic, BufferUse, Class, Fault, Home};

/// Debug information, read once per module.
#[derive(Default)]
pub struct Declarations(HashMap<PathBuf, Option<Module>>);

/// A way in which a call disagrees with a declaration.
struct Clash {
    severity: Severity,
    /// Follows "The send buffer of MPI_Send".
    what: String,
    remedy: &'static str,
}

impl Declarations {
    /// `call` is the MPI function that was given the buffer.
    pub fn check(&mut self, buffer: &BufferUse, call: &str) -> Option<Fault> {
        let mut clashes = Vec::new();
        for home in &buffer.homes {
            let address = match home {
                Home::Static(address) | Home::PointedAtBy(address) => address,
                Home::Stack(slot) | Home::PointedAt(slot) => &slot.code,
            };
            let Some(module) = self.module(&address.module) else { continue };
            let variables = match home {
                Home::Static(_) | Home::PointedAtBy(_) => module.statics_at(address.offset),
                Home::Stack(slot) | Home::PointedAt(slot) => {
                    module.locals_at(address.offset, slot.offset)
                }
            };
            for variable in variables {
                clashes.extend(match home {
                    Home::PointedAt(_) | Home::PointedAtBy(_) => {
                        let target = variable.of_type.target_at(variable.offset);
                        target.map(|(target, is_certain)| {
                            through(buffer, &variable, target, is_certain)
                        })
                    }
                    _ => Some(inside(buffer, &variable)),
                });
            }
        }
        // Variables can share a place, and a pointer can be stale: one that fits is enough.
        let clashes = clashes.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        let Clash { severity, what, remedy } =
            clashes.into_iter().chain(beyond_block(buffer)).min_by_key(|it| it.severity)?;
        let fault =
            Fault::error("mpi.invalid-argument", format!("The {} of {call} {what}.", buffer.role));
        Some(Fault { severity, ..fault.because(remedy).at(buffer.site) })
    }

    fn module(&mut self, path: &Path) -> Option<&Module> {
        self.0.entry(path.to_owned()).or_insert_with(|| Module::load(path)).as_ref()
    }
}

/// The buffer is the variable, or a part of it.
fn inside(buffer: &BufferUse, variable: &Variable) -> Option<Clash> {
    let room = variable.of_type.size()? - variable.offset;
    let starts_inside = (0..room as i64).contains(&buffer.parts.first()?.offset);
    let overrun =
        buffer.reach.filter(|&reach| reach > room && starts_inside && !variable.in_common);
    let wrong_type = misdescribed(buffer, &variable.name, |offset| {
        let offset = u64::try_from(offset).ok().filter(|&offset| offset < room)?;
        variable.of_type.spot(variable.offset + offset)
    });
    let overrun = overrun.map(|reach| Clash {
        severity: Severity::Error,
        what: format!("is {reach} bytes long by its count and datatype, but `{}` has only {room} from there", variable.name),
        remedy: "Lower the count, or make the variable larger. A gather needs room for every rank's part.",
    });
    match wrong_type {
        Some(Clash { severity: Severity::Error, .. }) => wrong_type,
        _ => overrun.or(wrong_type),
    }
}

fn beyond_block(buffer: &BufferUse) -> Option<Clash> {
    let ((offset, size), reach) = buffer.block.zip(buffer.reach)?;
    let (room, starts_inside) =
        (size - offset, (0..(size - offset) as i64).contains(&buffer.parts.first()?.offset));
    (reach > room && starts_inside).then(|| Clash {
        severity: Severity::Error,
        what: format!("is {reach} bytes long by its count and datatype, but its allocation has only {room} from there"),
        remedy: "Lower the count, or allocate more. `malloc` counts bytes, and a gather needs room for every rank's part.",
    })
}

/// The variable leads to the buffer. A pointer may have been cast, and an allocatable cannot be.
fn through(buffer: &BufferUse, holder: &Variable, target: Type, is_certain: bool) -> Option<Clash> {
    let size = target.size().filter(|&size| size > 1)?;
    let name =
        if holder.of_type.is_address() { format!("*{}", holder.name) } else { holder.name.clone() };
    let clash = misdescribed(buffer, &name, |offset| {
        let offset = u64::try_from(offset).ok()?;
        // A type built from addresses may go on to other variables.
        let same_object = buffer.reach.is_some() || (target.is_record() && offset < size);
        same_object.then(|| target.spot((buffer.block.map_or(0, |it| it.0) + offset) % size))?
    })?;
    // One allocation may be cut into arrays of several types.
    let is_inside = buffer.block.is_some_and(|it| it.0 > 0);
    (is_certain || !is_inside).then_some(Clash {
        severity: if is_certain { clash.severity } else { Severity::Warning },
        ..clash
    })
}

fn misdescribed(
    buffer: &BufferUse,
    name: &str,
    spot: impl Fn(i64) -> Option<Spot>,
) -> Option<Clash> {
    /// How many elements of each stretch are looked at.
    const ELEMENTS: u64 = 4;
    let elements = buffer.parts.iter().flat_map(|part| {
        (0..part.count.min(ELEMENTS))
            .map(move |n| (part.offset + n as i64 * i64::from(part.basic.size), &part.basic))
    });
    let clashes = elements.filter_map(|(offset, basic)| {
        // Any memory may be sent as bytes, and programs use `MPI_CHAR` for that too.
        if matches!(basic.class, Class::Byte | Class::Opaque | Class::Character) {
            return None;
        }
        let (severity, found) = match spot(offset)? {
            Spot::Padding => (Severity::Error, "has only padding there".to_owned()),
            Spot::Scalar(scalar) => (misfit(basic, &scalar)?, format!("holds `{}`", scalar.name)),
        };
        let place = if offset == 0 { String::new() } else { format!(" at byte {offset}") };
        Some(Clash {
            severity,
            what: format!("is described as {}{place}, but `{name}` {found}", basic.name),
            remedy: "MPI takes the datatype on trust. Make it agree with the declaration.",
        })
    });
    clashes.min_by_key(|clash| clash.severity)
}

fn misfit(basic: &Basic, scalar: &Scalar) -> Option<Severity> {
    // A complex number is two reals, whichever side says so.
    let plain = |class, size: u64| {
        if class == Class::Complex { (Class::Real, size / 2) } else { (class, size) }
    };
    let ((said, said_size), (is, size)) =
        (plain(basic.class, basic.size.into()), plain(scalar.class, scalar.size));
    if said_size != size
        || !scalar.offset.is_multiple_of(size)
        || (said == Class::Real) != (is == Class::Real)
    {
        return Some(Severity::Error);
    }
    matches!((said, is), (Class::Signed, Class::Unsigned) | (Class::Unsigned, Class::Signed))
        .then_some(Severity::Warning)
}
