//! Reads the messages of compilers, linkers, Make and CMake.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use haloscope_base::{Finding, Location};
use haloscope_host::text;
use regex_lite::{Captures, Regex};

/// Tried in order on each line. A message with no `level` is an error.
static FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let level = r"(?<level>(?i:(?:fatal )?error|warning|note))(?:\[\w+\]| #[\w-]+)?";
    [
        &format!(r"^(?<file>[^:]+):(?<line>\d+):(?:(?<column>\d+)(?:-\d+)?:)? {level}: (?<text>.+)"),
        // nvcc
        &format!(r"^(?<file>[^:]+)\((?<line>\d+)\): {level}: (?<text>.+)"),
        r"^(?:\S*ld\S*: )?(?<file>[^:]+):(?<line>\d+):(?:\(\S+\):)? (?<text>(?:undefined reference|multiple definition) .+)",
        r"(?:\): |ld\S*: )(?<text>(?:undefined reference|multiple definition|cannot find) .+)",
        r"^(?<file>[^:]+):(?<line>\d+): \*\*\* (?<text>.+)\.  Stop\.",
        r"^g?make(?:\[\d+\])?: \*\*\* (?<text>.+)\.  Stop\.",
        r"^g?make(?:\[\d+\])?: (?<text>.+: (?:No such file or directory|Command not found))",
        &format!(r"^(?:[\w.+-]+: ){level}: (?<text>.+)"),
    ]
    .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    .into()
});

/// gfortran, Cray's Fortran and CMake give the place first, and the text some lines further down.
static SPLIT_FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        r"(?m)^(?<file>[^:\n]+):(?<line>\d+):(?<column>\d+)(?:-\d+)?:\n(?:(?: .*|[^:\n]+:\d+:\d+:)?\n)+(?<level>(?:Fatal )?Error|Warning): (?<text>.+)",
        r"(?m)^ftn-\d+ \w*ftn: (?<level>ERROR|WARNING) (?:\S+ )?File = (?<file>[^,\n]+), Line = (?<line>\d+)(?:, Column = (?<column>\d+))? *\n +(?<text>.+)",
        r"(?m)^CMake (?<level>Error)(?: in [^:\n]+)?:\n(?<text>(?:  .+\n?)+)",
        r"(?m)^CMake (?<level>Error) at (?<file>[^:\n]+):(?<line>\d+).*:\n(?<text>(?:  .+\n?)+)",
    ]
    .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    .into()
});

/// Summaries that repeat what earlier lines said.
const ECHOES: [&str; 3] =
    ["ld returned 1 exit status", "linker command failed", "could not compile"];

/// The findings in what a command printed while running in `folder`.
pub fn parse(output: &str, folder: &Path) -> Vec<Finding> {
    let entered = output.lines().filter_map(|line| line.split_once(": Entering directory '"));
    let mut folders = vec![folder.to_owned()];
    folders.extend(entered.map(|(_, rest)| PathBuf::from(rest.trim_end_matches('\''))));

    let mut findings: Vec<Finding> = Vec::new();
    let mut sources = HashMap::new();
    let whole = SPLIT_FORMS.iter().flat_map(|form| form.captures_iter(output));
    let single =
        output.lines().filter_map(|line| FORMS.iter().find_map(|form| form.captures(line)));
    for message in whole.chain(single) {
        let text = message["text"].split_whitespace().collect::<Vec<_>>().join(" ");
        let place = locate(&message, &folders);
        let level =
            message.name("level").map_or("error".into(), |level| level.as_str().to_lowercase());
        let finding = match level.as_str() {
            _ if ECHOES.iter().any(|echo| text.starts_with(echo)) => continue,
            "note" if place.as_ref().is_some_and(is_in_library) => continue,
            "note" => {
                let noted =
                    findings.pop().map(|finding| finding.see(haloscope_base::brief(&text), place));
                findings.extend(noted);
                continue;
            }
            "warning" => Finding::warning(haloscope_base::DIAGNOSTIC, &text),
            _ => {
                let pasted = place.as_ref().and_then(|place| blame_pasting(place, &mut sources));
                let remedies = [remedy(&text), pasted.as_deref().unwrap_or_default()];
                Finding::error(haloscope_base::DIAGNOSTIC, &text).because(remedies.join(" ").trim())
            }
        };
        let column = message.name("column").and_then(|column| column.as_str().parse::<u32>().ok());
        findings.push(
            column
                .into_iter()
                .fold(finding.at(place), |finding, column| finding.with("column", column)),
        );
    }
    findings
}

fn locate(message: &Captures, folders: &[PathBuf]) -> Option<Location> {
    let file = message.name("file")?.as_str();
    let found = folders.iter().map(|folder| folder.join(file)).find(|path| path.exists());
    let path: PathBuf = found.unwrap_or_else(|| folders[0].join(file)).components().collect();
    Some(Location { file: path.display().to_string(), line: message["line"].parse().ok()? })
}

/// Compilers speak of stray bytes, in a line that looks right.
fn blame_pasting(place: &Location, sources: &mut HashMap<String, String>) -> Option<String> {
    let source = sources.entry(place.file.clone()).or_insert_with(|| {
        let path = Path::new(&place.file);
        String::from_utf8_lossy(&text::read(path, path).unwrap_or_default()).into_owned()
    });
    let line = source.lines().nth(place.line.checked_sub(1)? as usize)?;
    // A comment may hold anything.
    let code = line.split("//").next()?.split("/*").next()?.split("! ").next()?;
    Some(format!("The line {}", text::blame_pasting(code)?))
}

/// Each error in a kernel comes with the chain of the library's templates that led to it.
fn is_in_library(place: &Location) -> bool {
    ["/include/sycl/", "/haloscope/sdk"].iter().any(|folder| place.file.contains(folder))
        || haloscope_base::whose::is_library_source(&place.file)
}

fn remedy(text: &str) -> &'static str {
    let missing = ["No such file", "not found", "Can't open", "Cannot open"]
        .iter()
        .any(|words| text.contains(words));
    if missing
        && ["mpi.h", "mpif.h", "mpi.mod", "mpi_f08.mod"].iter().any(|name| text.contains(name))
    {
        "The compiler does not see MPI. Compile with a wrapper such as mpicc; if there is none, install MPI (`sudo apt install libopenmpi-dev`) or load its module."
    } else if missing && crate::LIBRARIES.iter().any(|it| text.contains(&format!("{}/", it.folder)))
    {
        "AMD's libraries of templates run here from their own headers. `!haloscope doctor` says how to get them."
    } else if text.contains("mpi_f08") && text.contains("module file") {
        "MPI's `mpi_f08` is for the compiler that built it. With another, write `use mpi`, or load an MPI that was built with this one."
    } else if text.starts_with("missing separator") {
        "Each command of a Makefile's rule must start with a tab, not with spaces."
    } else {
        crate::models::remedy(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(output: &str, expected: &[&str]) {
        let describe = |finding: &Finding| {
            let place = finding.location.as_ref().map(|at| format!("{}:{} ", at.file, at.line));
            format!("{:?} {}{}", finding.severity, place.unwrap_or_default(), finding.symptom)
        };
        assert_eq!(
            parse(output, Path::new("/w")).iter().map(describe).collect::<Vec<_>>(),
            expected
        );
    }

    #[test]
    fn gcc_and_clang() {
        let output = "my a.c: In function 'main':\n./my a.c:3:5: error: 'x' undeclared\n    3 | x;\n\
                      a.h:1:2: note: declared here\n/b.c:9:1: warning: unused [-Wunused]\n";
        check(output, &["Error /w/my a.c:3 'x' undeclared", "Warning /b.c:9 unused [-Wunused]"]);
        assert_eq!(parse(output, Path::new("/w"))[0].related[0].label, "declared here");
    }

    #[test]
    fn gfortran() {
        check(
            "a.f90:4:7:\n\n    4 |   x = 1\n      |   1\nError: No type at (1)\n",
            &["Error /w/a.f90:4 No type at (1)"],
        );
    }

    #[test]
    fn crays_fortran() {
        let output = "  x = 1\n  ^\nftn-113 ftn: ERROR STEP, File = a.f90, Line = 4, Column = 3 \n  IMPLICIT NONE is specified.\n\n\
                      ftn-7212 crayftn: WARNING STEP, File = a.f90, Line = 9 \n  It is used before it is defined.\n";
        check(
            output,
            &[
                "Error /w/a.f90:4 IMPLICIT NONE is specified.",
                "Warning /w/a.f90:9 It is used before it is defined.",
            ],
        );
    }

    #[test]
    fn linker() {
        let output = "/usr/bin/ld: a.o: in function `main':\n/w/a.c:2: undefined reference to `f'\n\
                      /usr/bin/ld: cannot find -lnope: No such file\ncollect2: error: ld returned 1 exit status\n";
        check(
            output,
            &[
                "Error /w/a.c:2 undefined reference to `f'",
                "Error cannot find -lnope: No such file",
            ],
        );
    }

    #[test]
    fn make_and_cmake() {
        check(
            "Makefile:2: *** missing separator.  Stop.\n",
            &["Error /w/Makefile:2 missing separator"],
        );
        check("make: *** [Makefile:2: a] Error 1\n", &[]);
        check(
            "CMake Error at CMakeLists.txt:3 (frob):\n  Unknown\n  command.\n\n",
            &["Error /w/CMakeLists.txt:3 Unknown command."],
        );
    }

    #[test]
    fn fuzz_diagnostics() {
        let samples = [
            "make: Entering directory '/w'\nmy a.c:3:5: error: 'x' undeclared\na.h:1:2: note: here\nk.cu(7): warning #1-D: unused\n",
            "a.f90:4:7:\n\n    4 |   x = 1\n      |   1\nError: No type at (1)\n/w/a.c:2: undefined reference to `f'\n",
            "Makefile:2: *** missing separator.  Stop.\nCMake Error at CMakeLists.txt:3 (frob):\n  Unknown\n",
        ];
        haloscope_fuzz::text(&samples, |text| parse(text, Path::new("/w")));
    }
}
