use std::sync::Arc;

use haloscope_debugger::{Debugger, Engine, Error, Status};
use haloscope_inspection::{Action, Breakpoint, Motion, Origin, Reason, Site, Stop};

use crate::job::Job;

fn watchpoint(id: u32, expression: &str) -> Breakpoint {
    Breakpoint::new(id, Site::Change(expression.into()), Action::Stop)
}

#[test]
fn each_rank_counts_its_own_hits() {
    let mut job = Job::start("loop.c", 3);
    let condition = Some("i % 2 == 1".into());
    job.debugger
        .plant(&Breakpoint { condition, first_hit: 3, ..job.breakpoint(1, "call") })
        .unwrap();
    (0..3).for_each(|rank| job.debugger.resume(rank, Motion::Continue).unwrap());
    for rank in 0..3 {
        assert_eq!(job.wait(rank), Some(Reason::Breakpoint { id: 1, hit: 3 }));
        assert_eq!(job.print(rank, "i * 10 + rank"), format!("5{rank}"));
    }
}

#[test]
fn a_breakpoint_for_one_rank_lets_the_other_finish() {
    let mut job = Job::start("loop.c", 2);
    job.debugger
        .plant(&Breakpoint { ranks: Some(1.into()), ..job.breakpoint(1, "twice") })
        .unwrap();
    job.send(0, 0);
    assert_eq!(job.go(0, Motion::Continue), None);
    assert_eq!(job.exit_code(0), Some(90));
    assert_eq!(job.debugger.evaluate(0, "1"), Err(Error::Exited(0)));
    assert_eq!(job.go(1, Motion::Continue), Some(Reason::Breakpoint { id: 1, hit: 1 }));
    job.debugger.remove(1).unwrap();
    job.run_to(1, "after");
}

#[test]
fn the_three_steps() {
    let mut job = Job::start("loop.c", 2);
    job.assert_at(1, "first");
    for (motion, marker) in [(Motion::Next, "for"), (Motion::Step, "call"), (Motion::Step, "twice")]
    {
        assert_eq!(job.go(1, motion), Some(Reason::Stepped));
        job.assert_at(1, marker);
    }
    assert_eq!(job.go(1, Motion::Finish), Some(Reason::Returned { value: Some("2".into()) }));
    assert!(job.debugger.resume(1, Motion::Finish).unwrap_err().to_string().contains("no caller"));
    job.assert_at(0, "first");
}

#[test]
fn a_step_outlives_a_tracepoint_in_the_call() {
    let mut job = Job::start("loop.c", 1);
    job.run_to(0, "call");
    let action = Action::Trace(vec!["x + 1".into(), "nothing".into()]);
    job.debugger.plant(&Breakpoint { action, ..job.breakpoint(1, "twice") }).unwrap();
    assert_eq!(job.go(0, Motion::Next), Some(Reason::Stepped));
    job.assert_at(0, "for");
    job.run_to(0, "after");
    let rows = job.debugger.take_trace();
    let logged: Vec<_> = rows.iter().map(|row| row.values[0].to_string()).collect();
    assert_eq!(logged, (1..=10).map(|x| x.to_string()).collect::<Vec<_>>());
    assert_eq!(rows[0].values[1].value(), None);
}

#[test]
fn a_blocked_step_can_be_paused_and_taken_up_again() {
    let mut job = Job::start("loop.c", 1);
    job.run_to(0, "await");
    job.debugger.resume(0, Motion::Next).unwrap();
    assert_eq!(job.debugger.evaluate(0, "total"), Err(Error::Running(0)));
    job.debugger.pause(&0.into()).unwrap();
    assert_eq!(job.print(0, "total"), "90");
    job.send(0, 0);
    assert_eq!(job.go(0, Motion::Onward), Some(Reason::Stepped));
    job.assert_at(0, "awaited");
}

#[test]
fn a_checkpoint_is_seen_alone_or_beside_a_breakpoint() {
    let mut job = Job::start("loop.c", 1);
    job.debugger.plant(&Breakpoint { first_hit: 2, ..job.breakpoint(1, "call") }).unwrap();
    job.debugger
        .plant(&Breakpoint { action: Action::Checkpoint, ..job.breakpoint(2, "call") })
        .unwrap();
    for (i, reason) in [("0", Reason::Checkpoint), ("1", Reason::Breakpoint { id: 1, hit: 2 })] {
        job.go(0, Motion::Onward);
        assert_eq!(
            job.debugger.status(0),
            Some(Status::Stopped(Stop { reason, checkpoints: vec![2] }))
        );
        assert_eq!(job.print(0, "i"), i);
    }
}

#[test]
fn a_watchpoint_follows_heap_memory_on_every_rank() {
    let mut job = Job::start("loop.c", 6);
    job.debugger.plant(&watchpoint(1, "cells[3]")).unwrap();
    for rank in 0..6 {
        let changed = Reason::Changed { id: 1, old: "0".into(), new: "2.5".into() };
        assert_eq!(job.go(rank, Motion::Continue), Some(changed));
        job.assert_at(rank, "poked");
    }
    assert!(
        job.debugger.plant(&watchpoint(2, "grid")).unwrap_err().to_string().contains("32 bytes")
    );
}

#[test]
fn a_watchpoint_on_a_local_ends_with_it() {
    let mut job = Job::start("loop.c", 1);
    job.run_to(0, "twice");
    job.debugger.plant(&watchpoint(1, "x")).unwrap();
    assert_eq!(job.go(0, Motion::Continue), Some(Reason::OutOfScope { id: 1 }));
}

#[test]
fn fortran_watches_an_element_and_stops_at_a_first_statement() {
    let mut job = Job::start("fields.f90", 1);
    job.debugger.plant(&watchpoint(1, "CHUNKS(1)%Density(1,1)")).unwrap();
    let changed = Reason::Changed { id: 1, old: "0.2".into(), new: "4".into() };
    assert_eq!(job.go(0, Motion::Continue), Some(changed));
    job.debugger.plant(&Breakpoint::new(2, Site::Function("WORK".into()), Action::Stop)).unwrap();
    assert_eq!(job.go(0, Motion::Continue), Some(Reason::Breakpoint { id: 2, hit: 1 }));
    job.assert_at(0, "work");
    assert_eq!(job.print(0, "A"), "(1, 1, 1, 1)");
}

#[test]
fn bad_places_and_conditions_leave_nothing_behind() {
    let mut job = Job::start("loop.c", 2);
    let moved = job.debugger.plant(&job.breakpoint(1, "empty")).unwrap();
    assert_eq!(
        moved.iter().map(|it| it.location.as_ref().unwrap().line).collect::<Vec<_>>(),
        [job.line("for")]
    );
    job.debugger.remove(1).unwrap();
    for (place, remedy) in
        [("loop.c:9999", "has code"), ("none.c:3", "-g"), ("nowhere", "FILE:LINE")]
    {
        let error = job.debugger.plant(&Breakpoint::new(2, place.parse().unwrap(), Action::Stop));
        assert!(error.unwrap_err().to_string().contains(remedy), "{place}");
    }
    let typo = Breakpoint { condition: Some("j == 1".into()), ..job.breakpoint(3, "call") };
    assert!(job.debugger.plant(&typo).unwrap_err().to_string().contains("\"j\""));
    job.run_to(0, "after");

    let wild = Breakpoint { condition: Some("*(int *)0 == 1".into()), ..job.breakpoint(4, "call") };
    job.debugger.plant(&wild).unwrap();
    let stop = job.go(1, Motion::Continue);
    assert!(matches!(&stop, Some(Reason::Other(why)) if why.contains("Cannot access")), "{stop:?}");
}

#[test]
fn a_program_without_debug_information_still_has_a_stack() {
    let mut job = Job::built_with("-g0", "loop.c", 1);
    assert_eq!(job.debugger.selected_frame(0).unwrap().origin, Origin::Bare);
    assert_eq!(job.debugger.resume(0, Motion::Next), Err(Error::NoDebugInfo));
    assert_eq!(job.debugger.variable(0, "total"), Err(Error::NoDebugInfo));
    assert!(job.debugger.plant(&job.breakpoint(1, "call")).unwrap_err().to_string().contains("-g"));
}

#[test]
fn stopped_ranks_survive_the_death_of_gdb() {
    let mut job = Job::start("loop.c", 2);
    job.debugger.plant(&job.breakpoint(1, "call")).unwrap();
    job.go(1, Motion::Continue);
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(job.debugger.gdb_pid() as i32, libc::SIGKILL) };
    assert_eq!(job.debugger.evaluate(1, "i"), Err(Error::GdbDied));
    job.debugger.revive().unwrap();
    job.assert_at(0, "first");
    assert_eq!(job.print(1, "i"), "0");
    assert_eq!(job.go(1, Motion::Continue), Some(Reason::Breakpoint { id: 1, hit: 2 }));
    assert_eq!(job.print(1, "i"), "1");
    job.debugger.remove(1).unwrap();
    job.send(1, 0);
    assert_eq!(job.go(1, Motion::Continue), None);
    assert_eq!(job.exit_code(1), Some(110));
}

#[test]
fn a_missing_gdb_is_named() {
    let error =
        Debugger::start(Engine { program: "/no/such/gdb".into(), vendor: None }, Arc::new(|| ()))
            .err()
            .unwrap();
    assert!(error.to_string().contains("HALOSCOPE_GDB"));
}
