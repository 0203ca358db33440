//! What a program's debug information says: its sources, and which of its code is unoptimised.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gimli::{Reader, UnitRef};

use crate::file::{Bytes, debug_information};

type Unit<'a> = UnitRef<'a, Bytes>;

/// Functions are padded to start at a multiple of this.
const PADDING: u64 = 16;

/// In order, by the file's own addresses. A script, or a damaged file, has none.
pub fn unoptimised_code(program: &Path) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    let read = each_unit(program, |unit| {
        if is_unoptimised(unit)? {
            let mut ranges = unit.unit_ranges()?;
            while let Some(range) = ranges.next()? {
                // The linker leaves a discarded copy of an inline function at 0.
                found.extend((range.begin > 0).then_some(range.begin..range.end));
            }
        }
        Ok(())
    });
    read.map_or(Vec::new(), |()| joined(found))
}

/// The sources and headers that have code or declarations in it.
pub fn source_files(program: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let read = each_unit(program, |unit| {
        let Some(header) = unit.line_program.as_ref().map(|it| it.header()) else { return Ok(()) };
        for file in header.file_names() {
            found.insert(path_of(unit, header, file)?);
        }
        Ok(())
    });
    read.map_or(BTreeSet::new(), |()| found)
}

pub(crate) fn path_of(
    unit: Unit,
    header: &gimli::LineProgramHeader<Bytes>,
    file: &gimli::FileEntry<Bytes>,
) -> gimli::Result<PathBuf> {
    let mut path = PathBuf::from(unit.comp_dir.as_ref().map(text).transpose()?.unwrap_or_default());
    for part in file.directory(header).into_iter().chain([file.path_name()]) {
        path.push(text(&unit.attr_string(part)?)?);
    }
    Ok(haloscope_base::files::tidy(&path))
}

pub(crate) fn each_unit(
    program: &Path,
    mut visit: impl FnMut(Unit) -> gimli::Result<()>,
) -> Option<()> {
    let dwarf = debug_information(program)?;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        visit(dwarf.unit(header).ok()?.unit_ref(&dwarf)).ok()?;
    }
    Some(())
}

fn text(bytes: &Bytes) -> gimli::Result<String> {
    Ok(bytes.to_string_lossy()?.into_owned())
}

/// GCC records its flags. clang does not, but describes a function's calls only when it optimises.
fn is_unoptimised(unit: Unit) -> gimli::Result<bool> {
    let mut entries = unit.entries();
    let Some(name) = entries.next_dfs()?.and_then(|it| it.attr_value(gimli::DW_AT_producer)) else {
        return Ok(false);
    };
    let producer = text(&unit.attr_string(name)?)?;
    if producer.starts_with("GNU ") {
        let level = producer.split(' ').rfind(|flag| flag.starts_with("-O"));
        return Ok(level.map_or(producer.contains(" -g"), |level| level == "-O0"));
    }
    while let Some(entry) = entries.next_dfs()? {
        if entry.tag() == gimli::DW_TAG_subprogram && entry.has_attr(gimli::DW_AT_low_pc) {
            let marks = [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites];
            let is_marked = marks.into_iter().any(|mark| entry.has_attr(mark));
            return Ok(producer.contains("clang version") && !is_marked);
        }
    }
    Ok(false)
}

fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let follows = next.start.saturating_sub(last.end) < PADDING;
        if follows {
            last.end = last.end.max(next.end);
        }
        follows
    });
    ranges
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use object::ObjectSymbol;

    use object::Object;

    use super::*;

    /// Which of `main` and `other` count as unoptimised, each compiled with its own flags.
    fn judged(compiler: &str, flags: [&str; 2]) -> [bool; 2] {
        let folder = tempfile::tempdir().unwrap();
        let [main, other] = flags;
        let script = format!(
            "echo 'int other(int); int main() {{ return other(1); }}' > main.c &&
             echo 'int other(int x) {{ return 3 * x; }}' > other.c &&
             {compiler} {other} -c other.c && {compiler} {main} main.c other.o"
        );
        let mut shell = Command::new("sh");
        assert!(shell.args(["-c", &script]).current_dir(&folder).status().unwrap().success());
        let program = folder.path().join("a.out");
        let (code, bytes) = (unoptimised_code(&program), std::fs::read(&program).unwrap());
        let file = object::File::parse(&*bytes).unwrap();
        ["main", "other"].map(|name| {
            let address = file.symbol_by_name(name).unwrap().address();
            code.iter().any(|range| range.contains(&address))
        })
    }

    #[test]
    fn each_source_file_is_judged_by_itself() {
        for compiler in ["gcc", "clang-19", "clang-19 -gdwarf-4", "gcc -gz"] {
            assert_eq!(judged(compiler, ["-g", "-g -O2"]), [true, false], "{compiler}");
            assert_eq!(judged(compiler, ["-g -O1", "-g -O3 -O0"]), [false, true], "{compiler}");
        }
    }

    #[test]
    fn what_is_not_recorded_is_not_assumed() {
        assert_eq!(judged("gcc", ["-g", "-O2 -g0"]), [true, false]);
        assert_eq!(judged("gcc -g -gno-record-gcc-switches", ["-O2", "-O2"]), [false, false]);
        assert_eq!(unoptimised_code(Path::new("Cargo.toml")), []);
    }

    #[test]
    fn only_padding_is_bridged() {
        assert_eq!(joined(vec![100..130, 16..20, 32..64, 40..50]), [16..64, 100..130]);
    }
}
