//! The visual debugger's requests about a stopped job, on the core that the magics use.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use haloscope_base::{Rank, RankSet};
use haloscope_host::Host;
use haloscope_inspection::{Frame, Motion, Reason, Site, Variable, group_ranks};
use haloscope_job::{Job, TICK};
use haloscope_wire::debug::Subject;
use serde_json::{Value, json};

use super::{Debugger, not_stopped};
use crate::jupyter::message::Request;

/// JupyterLab asks for the variables of every scope at each stop.
const MOST_SCOPES: usize = 16;

/// How soon after being switched off the debugger comes back, if Terminate was meant.
const RESTART: Duration = Duration::from_secs(1);

pub struct Attendant {
    debugger: Debugger,
    requests: Receiver<Request>,
    /// What each `variablesReference`, less one, stands for until the next move.
    references: Vec<Reference>,
}

#[derive(Clone)]
struct Reference {
    frame: usize,
    rank: Rank,
    subject: Subject,
}

/// What the debugger wants of a job that stands still.
pub enum Wish {
    Move(Motion),
    /// It stays as it is, for the magics.
    Leave,
    Terminate,
}

impl Attendant {
    pub fn new(debugger: Debugger, requests: Receiver<Request>) -> Attendant {
        Attendant { debugger, requests, references: Vec::new() }
    }

    /// The lines that have a breakpoint in the gutter.
    pub fn sites(&self, host: &Host) -> Vec<Site> {
        self.debugger.state().gutter.sites(host)
    }

    pub fn hold(&mut self, cell: &Request) {
        self.references.clear();
        let mut state = self.debugger.state();
        (state.stopped, state.left, state.is_to_terminate) = (true, None, false);
        self.debugger.announce(
            "stopped",
            json!({"reason": "breakpoint", "allThreadsStopped": true}),
            cell,
        );
    }

    pub fn release(&mut self, cell: &Request) {
        self.debugger.state().stopped = false;
        self.requests.try_iter().for_each(|request| self.debugger.respond(&request, not_stopped()));
        self.debugger.announce("continued", json!({"allThreadsContinued": true}), cell);
    }

    /// Answers one request, if one comes within a moment.
    pub fn serve(&mut self, job: &mut Job) -> Option<Wish> {
        {
            let state = self.debugger.state();
            if state.is_to_terminate {
                return Some(Wish::Terminate);
            }
            let has_left = !state.started && state.left.is_none_or(|it| it.elapsed() > RESTART);
            if has_left || job.output.check_interrupt().is_err() {
                return Some(Wish::Leave);
            }
        }
        let request = self.requests.recv_timeout(TICK).ok()?;
        let motion = match request.content["command"].as_str().unwrap_or_default() {
            "continue" => Motion::Continue,
            "next" => Motion::Next,
            "stepIn" => Motion::Step,
            "stepOut" => Motion::Finish,
            command => {
                let body = self.look(job, command, &request.content["arguments"]);
                self.debugger.respond(&request, body);
                return None;
            }
        };
        self.debugger.respond(&request, Ok(json!({"allThreadsContinued": true})));
        Some(Wish::Move(motion))
    }

    fn look(&mut self, job: &mut Job, command: &str, arguments: &Value) -> Result<Value> {
        let number = |name: &str| arguments[name].as_u64().unwrap_or_default() as usize;
        match command {
            "stackTrace" => {
                let frames =
                    shown_frames(job)?.into_iter().enumerate().map(|(id, (mut frame, levels))| {
                        if levels.len() < job.ranks.len() {
                            let ranks = RankSet::from_iter(levels.into_keys());
                            frame.function += &format!(" on {}", ranks.named());
                        }
                        self.frame(id, &frame, &job.plan.host)
                    });
                Ok(json!({"stackFrames": frames.collect::<Value>()}))
            }
            "scopes" => {
                let frame = number("frameId");
                let mut ranks = Vec::from_iter(select(job, frame)?.iter());
                ranks.sort_by_key(|&rank| is_bystander(job, rank));
                let scope = |rank| {
                    let reference = self.refer(Reference { frame, rank, subject: Subject::Locals });
                    json!({"name": format!("rank {rank}"), "variablesReference": reference, "expensive": false})
                };
                Ok(
                    json!({"scopes": ranks.into_iter().take(MOST_SCOPES).map(scope).collect::<Value>()}),
                )
            }
            "variables" => {
                let known = self.references.get(number("variablesReference").wrapping_sub(1));
                let whole = known.context("the job has moved since")?.clone();
                Ok(json!({"variables": self.variables(job, &whole)?}))
            }
            "evaluate" => {
                let ranks = select(job, number("frameId"))?;
                let expression = arguments["expression"].as_str().unwrap_or_default().to_owned();
                let text = |answer: Result<Vec<Variable>, String>| {
                    answer.map_or_else(
                        |cause| cause,
                        |found| found.iter().map(|it| it.reading.to_string()).collect(),
                    )
                };
                let values = job
                    .variables(&ranks, Subject::Expression(expression))?
                    .into_iter()
                    .map(|(rank, answer)| (rank, text(answer)));
                let lines: Vec<_> = group_ranks(values)
                    .into_iter()
                    .map(|(text, ranks)| format!("[{ranks}] {text}"))
                    .collect();
                Ok(json!({"result": lines.join("\n"), "variablesReference": 0}))
            }
            _ => bail!("Haloscope does not do `{command}`"),
        }
    }

    fn refer(&mut self, reference: Reference) -> usize {
        self.references.push(reference);
        self.references.len()
    }

    fn frame(&self, id: usize, frame: &Frame, host: &Host) -> Value {
        let Some(place) = &frame.location else {
            return json!({"id": id, "name": frame.function, "line": 0, "column": 1, "source": {"path": ""}});
        };
        // The extension shows the stop in the cell that wrote the file, if there is one.
        let cell = self.debugger.state().gutter.cell_of(place);
        let cell = cell.map(|(path, line)| json!({"path": path, "line": line}));
        let source = json!({"path": host.way_to(&place.file), "adapterData": cell});
        json!({"id": id, "name": frame.function, "line": place.line, "column": 1, "source": source})
    }

    /// A frame's own are followed by a group for the globals, and one for each module.
    fn variables(&mut self, job: &mut Job, whole: &Reference) -> Result<Vec<Value>> {
        // A magic may have turned to another frame since.
        select(job, whole.frame)?;
        let found = job.variables(&whole.rank.into(), whole.subject.clone())?;
        let mut part = |name: &str, value: String, parts: Option<Subject>| {
            let reference = parts.map_or(0, |subject| self.refer(Reference { subject, ..*whole }));
            // Given a type that is not Python's, JupyterLab shows it in place of the value.
            json!({"name": name, "value": value, "variablesReference": reference})
        };
        let is_module = matches!(whole.subject, Subject::Module(_));
        let mut all = Vec::new();
        for it in found.into_values().flatten().flatten() {
            let name = it.name.split_once("::").filter(|_| is_module).map_or(&*it.name, |it| it.1);
            let parts = it.has_parts.then(|| Subject::Parts(it.expression.clone()));
            all.push(part(name, it.reading.to_string(), parts));
            all.last_mut().expect("it was just added")["evaluateName"] = it.expression.into();
        }
        if matches!(whole.subject, Subject::Locals) {
            let names = job.names();
            let globals = Vec::from_iter(
                names.globals.iter().filter(|it| it.0.is_none()).map(|it| it.1.clone()),
            );
            if !globals.is_empty() {
                all.push(part("globals", String::new(), Some(Subject::Listed(globals))));
            }
            for module in names.modules() {
                all.push(part(
                    &format!("module {module}"),
                    String::new(),
                    Some(Subject::Module(module.into())),
                ));
            }
        }
        Ok(all)
    }
}

/// Whether a rank stands only because another has stopped.
fn is_bystander(job: &Job, rank: Rank) -> bool {
    job.debug.reason(rank).is_none_or(|reason| *reason == Reason::Paused)
}

/// The user's frames of the first rank that stopped for its own sake, each with its level on every
/// rank that is in the same function at that depth.
fn shown_frames(job: &mut Job) -> Result<Vec<(Frame, BTreeMap<Rank, usize>)>> {
    let living = job.choose(None)?;
    let places = job.places(&living)?;
    let stack = |place: &haloscope_inspection::Place| {
        place.folded().into_iter().rev().filter(|(_, frame)| frame.is_user()).collect::<Vec<_>>()
    };
    let stacks: BTreeMap<_, _> = places.iter().map(|(&rank, place)| (rank, stack(place))).collect();
    let lead = stacks.iter().min_by_key(|(rank, _)| is_bystander(job, **rank));
    let frames = lead.into_iter().flat_map(|(_, stack)| stack.iter().enumerate().rev());
    let shown = frames.map(|(depth, (_, frame))| {
        let twins = stacks.iter().filter_map(|(&rank, stack)| {
            stack
                .get(depth)
                .filter(|(_, twin)| twin.function == frame.function)
                .map(|(level, _)| (rank, *level))
        });
        (frame.clone(), twins.collect())
    });
    Ok(shown.collect())
}

fn select(job: &mut Job, frame: usize) -> Result<RankSet> {
    let (_, levels) =
        shown_frames(job)?.into_iter().nth(frame).context("there is no such frame")?;
    let ranks = levels.keys().copied().collect();
    job.select_frames(levels).map(|()| ranks)
}
