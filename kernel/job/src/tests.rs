//! The wait loop, stops and deaths, on nodes that are made up.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use haloscope_base::Location;
use haloscope_base::crash::{Cause, Crash};
use haloscope_inspection::{Frame, Motion, Origin, Place, Reason, Stop};
use haloscope_report::{Report, State};
use haloscope_wire::debug::{self as gdb, Look, Seen};

use super::*;

/// Stands in for the agents. Each resumption of the ranks plays the next act.
#[derive(Default)]
struct MadeUp {
    queue: VecDeque<Notice>,
    acts: VecDeque<Vec<Notice>>,
}

impl Link for MadeUp {
    fn send(&mut self, Request { id, query }: &Request) -> Result<()> {
        let mut act = Vec::new();
        let answer = match query {
            Query::Debug(gdb::Query::Resume(moves)) => {
                let ranks = moves.iter().flat_map(|(ranks, _)| ranks.iter()).collect();
                self.queue.push_back(Notice::Debug(gdb::Notice::Resumed(ranks)));
                act = self.acts.pop_front().expect("the ranks are resumed once too often");
                Answer::Done
            }
            Query::Debug(gdb::Query::Look(ranks, Look::Place)) => {
                let seen = ranks.iter().map(|rank| (rank, Ok(Seen::Place(place(10 + rank)))));
                Answer::Debug(gdb::Answer::Seen(seen.collect()))
            }
            _ => Answer::Done,
        };
        self.queue.push_back(Notice::Answer { id: *id, answer: Ok(answer) });
        self.queue.push_back(Notice::AllAnswered { id: *id });
        self.queue.extend(act);
        Ok(())
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Notice>> {
        if self.queue.is_empty() {
            std::thread::sleep(patience);
        }
        Ok(self.queue.pop_front())
    }
}

/// Holds that the running ranks wait, and stops the job at its second pass of a checkpoint.
#[derive(Default)]
struct Witness {
    passes: u32,
}

impl Observer for Witness {
    fn waiting(&mut self, job: &mut Job) -> Result<Option<BTreeMap<Rank, String>>> {
        Ok(Some(job.running().iter().map(|rank| (rank, "in MPI_Recv".into())).collect()))
    }

    fn at_checkpoints(&mut self, _: &mut Job, _: &[u32]) -> bool {
        self.passes += 1;
        self.passes == 2
    }
}

fn place(line: u32) -> Place {
    let location = Some(Location { file: "a.c".into(), line });
    let stack = vec![Frame { function: "main".into(), location, origin: Origin::User }];
    Place { stack, level: 0, gpu: None }
}

/// Of two ranks. The first act plays at once.
fn job<const N: usize>(acts: [Vec<Notice>; N]) -> Job {
    let mut acts = VecDeque::from(acts);
    let link = MadeUp { queue: acts.pop_front().unwrap().into(), acts };
    let mut plan = Plan::default();
    plan.launch.options.ranks = 2;
    let output = Output::new(Box::new(drop), Default::default());
    Job::over(Box::new(link), plan, vec![Box::new(Witness::default())], &output)
}

fn ends(rank: Rank, ending: Ending) -> Notice {
    Notice::Ended { rank, ending }
}

fn stops(rank: Rank, stop: impl Into<Stop>) -> Notice {
    Notice::Debug(gdb::Notice::Stopped(rank, stop.into()))
}

fn summary(report: &Report) -> (State, Vec<i32>, Vec<&str>) {
    let halt = report.halt.as_ref().unwrap();
    let codes = report.findings.iter().map(|finding| finding.code.as_str());
    (halt.state, halt.exit_codes.values().copied().collect(), codes.collect())
}

fn text(report: &Report) -> String {
    let view = haloscope_report::View { host: &Default::default(), lab: None };
    report.bundle("run", &view)["text/plain"].as_str().unwrap().into()
}

#[test]
fn ranks_that_exit_end_the_wait() {
    let mut job = job([vec![ends(0, Ending::Exited(0)), ends(1, Ending::Exited(3))]]);
    assert_eq!(summary(&job.run_on().unwrap()), (State::Exited, vec![0, 3], vec![]));
    assert!(job.link.is_none());
}

#[test]
fn a_killed_rank_is_a_finding_and_the_other_is_ended() {
    let report = job([vec![ends(1, Ending::Signalled(9))]]).run_on().unwrap();
    assert_eq!(summary(&report), (State::Crashed, vec![137, 137], vec!["crash.signal"]));
    assert_eq!(report.findings[0].ranks, 1.into());
}

#[test]
fn a_crash_leaves_the_job_open_at_its_line() {
    let cause = Cause::Signal { number: 11, code: 1, address: 8 };
    let crash = gdb::Notice::Crashed(1, Crash { pid: 1, tid: 1, cause, message: String::new() });
    let mut job = job([vec![Notice::Debug(crash), stops(1, Reason::Crashed)]]);
    let report = job.run_on().unwrap();
    assert_eq!(summary(&report), (State::Crashed, vec![139], vec!["crash.signal"]));
    assert_eq!(report.findings[0].location.as_ref().unwrap().line, 11);
    assert_eq!(job.living().len(), 2);
}

#[test]
fn a_timeout_ends_the_job() {
    let mut job = job([vec![]]);
    job.plan.launch.options.timeout = Some(Duration::from_millis(1));
    let report = job.run_on().unwrap();
    assert_eq!(summary(&report).2, ["run.timeout"]);
    assert!(report.halt.unwrap().timed_out && job.living().is_empty());
}

#[test]
fn an_interrupt_pauses_the_job_and_still_ends_the_cell() {
    let mut job = job([vec![]]);
    job.output.interrupt_flag().store(true, Ordering::Relaxed);
    assert!(job.run_on().unwrap().is_stopped());
    assert!(job.output.check_interrupt().is_err());
}

#[test]
fn a_rank_that_waits_for_a_stopped_one_ends_the_wait() {
    let mut job = job([vec![stops(0, Reason::Breakpoint { id: 1, hit: 4 })]]);
    let said = text(&job.run_on().unwrap());
    assert!(
        said.starts_with("Rank 0 stopped at breakpoint 1 (hit 4), in `main` at a.c:10."),
        "{said}"
    );
    assert!(said.contains("Rank 1 cannot go on yet: waiting in MPI_Recv"), "{said}");
}

#[test]
fn a_checkpoint_counts_only_when_every_rank_is_at_it() {
    let at = |rank| stops(rank, Stop { reason: Reason::Checkpoint, checkpoints: vec![7] });
    let mut job = job([vec![], vec![at(0), at(1)], vec![at(0)], vec![at(0), at(1)]]);
    let report = job.resume(None, Motion::Continue).unwrap();
    assert!(report.is_stopped() && text(&report).contains("Not checked: 1 of the passes"));
    assert_eq!(job.with(Witness::default, |witness, _| witness.passes), 2);
}

#[test]
fn a_launcher_that_starts_no_rank_is_quoted() {
    let end = Notice::LauncherEnded { success: false, output: "not enough slots".into() };
    let error = job([vec![end]]).run_on().unwrap_err();
    assert!(error.to_string().ends_with("It said:\nnot enough slots"), "{error}");
}

#[test]
fn a_death_between_cells_is_told_once_and_keeps_a_failures_report() {
    let mut job = job([vec![ends(1, Ending::Signalled(9))]]);
    let error = job.add_deaths(Err(Report::default().note("seen").fail("no value"))).unwrap_err();
    assert_eq!(error.to_string(), "no value\nOn rank 1: The program died of SIGKILL.");
    assert!(!error.downcast::<haloscope_report::Failed>().unwrap().report.is_empty());
    assert!(job.add_deaths(Ok(Report::default())).unwrap().findings.is_empty());
}

#[test]
fn a_broken_node_ends_the_job() {
    let mut job = job([vec![Notice::Broken { cause: "node 2 is down".into() }]]);
    assert_eq!(job.run_on().unwrap_err().to_string(), "node 2 is down");
    assert!(job.living().is_empty());
}
