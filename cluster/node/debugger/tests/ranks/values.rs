use haloscope_inspection::{Motion, Variable};

use crate::job::Job;

fn names(variables: Vec<Variable>) -> Vec<String> {
    variables.into_iter().map(|variable| variable.name).collect()
}

#[test]
fn expressions_see_the_selected_frame() {
    let mut job = Job::start("loop.c", 2);
    job.run_to(1, "twice");
    assert_eq!(names(job.debugger.locals(1).unwrap()), ["x", "y"]);
    assert!(job.print(1, "rank").contains("no `rank` in twice"));
    job.debugger.select_level(1, 1).unwrap();
    assert_eq!(job.print(1, "rank"), "1");
    assert_eq!(job.print(1, "total += 5"), "5");
    assert_eq!(job.print(1, "total"), "5");
    let batch = [0, 1, 7].map(|rank| (rank, "-stack-info-depth".to_owned()));
    let depths = job.debugger.mi_batch(&batch).into_iter().map(|it| Some(it.ok()?["depth"].take()));
    assert_eq!(depths.collect::<Vec<_>>(), [Some("1".into()), Some("2".into()), None]);
    assert_eq!(job.debugger.console(1, "whatis cells").unwrap(), "type = double *\n");
}

#[test]
fn a_large_value_is_summarised() {
    let mut job = Job::start("loop.c", 1);
    assert_eq!(job.print(0, "grid"), "{cells = 7, values = {0.1, 0.2, 0, 0, 0, 0, …}}");
    let parts = job.debugger.parts(0, "grid").unwrap();
    assert_eq!(parts[1].type_name, "double [100000]");
    assert_eq!(job.debugger.parts(0, &parts[1].expression).unwrap()[1].reading.to_string(), "0.2");
}

#[test]
fn a_call_passes_breakpoints_and_cannot_hang() {
    let mut job = Job::start("loop.c", 1);
    job.debugger.plant(&job.breakpoint(1, "twice")).unwrap();
    assert_eq!(job.print(0, "twice(21)"), "42");
    assert!(job.print(0, "(void)await_byte()").contains("abandoned"));
    job.assert_at(0, "first");
    job.go(0, Motion::Continue);
    job.assert_at(0, "twice");
}

#[test]
fn an_optimised_out_value_is_not_a_number() {
    let mut job = Job::built_with("-g -O2", "loop.c", 1);
    let locals = job.debugger.locals(0).unwrap();
    assert!(locals.iter().any(|it| it.reading.to_string().contains("-O0")), "{locals:?}");
}

#[test]
fn fortran_shows_true_bounds_in_any_case() {
    let mut job = Job::start("fields.f90", 2);
    job.run_to(1, "written");
    assert_eq!(job.print(1, "CHUNKS(1)%Density(1,1) + Fields::Chunks(1)%ID"), "5");
    assert_eq!(
        job.print(1, "Chunks"),
        "((id = 1, density(-1:300,-1:200) = (0.2, 0.2, 0.2, 0.2, 0.2, 0.2, …)))"
    );
    assert!(job.debugger.variable(1, "Small").unwrap().type_name.ends_with("(0:3)"));
    assert_eq!(job.print(1, "Never"), "<not allocated>");
    assert_eq!(job.print(1, "2 * HIDDEN"), "6");
    let module = job.debugger.module_variables(1, "FIELDS").unwrap();
    assert_eq!(names(module), ["fields::chunks", "fields::never"]);
}

#[test]
fn cpp_shows_containers_and_steps_over_their_code() {
    let mut job = Job::start("vectors.cpp", 1);
    assert!(job.print(0, "masses").ends_with("{1, 2, 3}"));
    assert_eq!(job.print(0, "masses[2]"), "3");
    assert_eq!(job.print(0, "name"), "\"größe\"");
    assert_eq!(names(job.debugger.parts(0, "cell").unwrap()), ["id", "mass"]);
    job.go(0, Motion::Step);
    job.assert_at(0, "weigh");
}
