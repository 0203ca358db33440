//! Damaged sources and damaged output of the compilers, read and then analysed.

use std::path::{Path, PathBuf};
use std::process::Command;

use haloscope_loop_syntax::edit::Text;
use haloscope_loop_syntax::{Builder, c, fortran};
use haloscope_scoping::{loops, scope};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/loops/programs").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(sample(name)).unwrap()
}

fn dump(compiler: &str, flags: &[&str], name: &str) -> String {
    let modules = tempfile::tempdir().unwrap();
    let output =
        Command::new(compiler).args(flags).arg(sample(name)).current_dir(&modules).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// With the stack that `%scope` has.
fn analyse(source: &str, add: impl FnOnce(&mut Builder) + Send) {
    let work = || {
        let mut builder = Builder::default();
        add(&mut builder);
        let (program, mut text) = (builder.program, Text::new(Path::new("a"), source.as_bytes()));
        for function in &program.functions {
            for target in loops(&function.body).into_iter().take(3) {
                text.add_trace(target, &scope(&program, function, target).clauses());
                text.add_counter(target, 1);
            }
        }
        text.finish();
    };
    std::thread::scope(|threads| {
        std::thread::Builder::new()
            .stack_size(512 << 20)
            .spawn_scoped(threads, work)
            .unwrap()
            .join()
    })
    .unwrap();
}

fn analyse_fortran(text: &str, dump: &str, fixed_form: fortran::FixedForm) {
    let (path, folder) = ("a".into(), "/".into());
    let source = fortran::Source { path, folder, text: text.into(), fixed_form, dump: dump.into() };
    analyse(text, |builder| fortran::add(builder, &[source]));
}

#[test]
fn fuzz_free_form() {
    let dump = dump("gfortran", &fortran::DUMP_FLAGS, "forms.f90");
    let deep = format!("x = {}1{}", "(".repeat(10_000), ")".repeat(10_000));
    haloscope_fuzz::text(&[read("forms.f90"), deep], |text| analyse_fortran(text, &dump, None));
}

#[test]
fn fuzz_fixed_form() {
    let dump = dump("gfortran", &fortran::DUMP_FLAGS, "legacy.f");
    let samples = [read("legacy.f"), "      GO".into(), "      DO 10 I = 1, N\n".repeat(300)];
    haloscope_fuzz::text(&samples, |text| analyse_fortran(text, &dump, Some(72)));
}

#[test]
fn fuzz_gfortrans_tables() {
    let (text, dump) = (read("forms.f90"), dump("gfortran", &fortran::DUMP_FLAGS, "forms.f90"));
    let absurd_rank = dump.replace("(2 [0] AS_", "(4294967295 [0] AS_");
    haloscope_fuzz::text(&[dump, absurd_rank], |dump| analyse_fortran(&text, dump, None));
}

#[test]
fn fuzz_clangs_tree() {
    let (text, dump) = (read("forms.c"), dump("clang-19", &c::DUMP_FLAGS, "forms.c"));
    let found = [
        dump.replace(r#""id": "0x"#, r#""id": "", "was": "0x"#),
        dump.replace("referencedDecl", "other"),
        dump.replace("DeclRefExpr", "OtherExpr"),
        dump.replace("lvalue", "prvalue").replace("int *", "int"),
    ];
    let without_parts =
        ["CallExpr", "CXXOperatorCallExpr", "IfStmt", "WhileStmt", "CXXForRangeStmt"]
            .map(|kind| dump.replace("IntegerLiteral", kind).replace("ContinueStmt", kind));
    haloscope_fuzz::bytes(&[&found[..], &without_parts, &[dump]].concat(), |dump| {
        analyse(&text, |builder| drop(c::add(builder, dump, Path::new("/"))))
    });
}

/// The file may be saved again between clang's reading and the edit.
#[test]
fn fuzz_c_text_under_its_old_tree() {
    let dump = dump("clang-19", &c::DUMP_FLAGS, "forms.c");
    haloscope_fuzz::text(&[read("forms.c"), String::new()], |text| {
        analyse(text, |builder| c::add(builder, dump.as_bytes(), Path::new("/")).unwrap())
    });
}
