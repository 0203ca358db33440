//! The visual debugger's requests about a stopped job, on the core that the magics use.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, bail};
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Frame, Motion, Reason, Site, Variable, group_ranks};
use haloscope_job::{Job, TICK};
use haloscope_wire::debug::Subject;
use serde_json::{Value, json};

use super::{Debugger, not_stopped};
use crate::jupyter::message::Request;

/// JupyterLab asks for the variables of every scope at each stop.
const MOST_SCOPES: usize = 16;

pub struct Attendant {
    debugger: Debugger,
    requests: Receiver<Request>,
    /// What each `variablesReference`, less one, stands for until the next move.
    references: Vec<(Rank, Subject)>,
}

impl Attendant {
    pub fn new(debugger: Debugger, requests: Receiver<Request>) -> Attendant {
        Attendant { debugger, requests, references: Vec::new() }
    }

    /// The lines that have a breakpoint in the gutter.
    pub fn sites(&self) -> Vec<Site> {
        self.debugger.state().gutter.sites()
    }

    /// Serves the debugger while the job stands still, and gives the motion that it asks for.
    pub fn attend(&mut self, job: &mut Job, cell: &Request) -> Option<Motion> {
        self.references.clear();
        self.debugger.state().stopped = true;
        self.debugger.announce(
            "stopped",
            json!({"reason": "breakpoint", "allThreadsStopped": true}),
            cell,
        );
        let motion = self.until_moved(job);
        self.debugger.state().stopped = false;
        self.requests.try_iter().for_each(|request| self.debugger.respond(&request, not_stopped()));
        self.debugger.announce("continued", json!({"allThreadsContinued": true}), cell);
        motion
    }

    /// `None` after an interrupt, or once the debugger is switched off. The job then stays as it is.
    fn until_moved(&mut self, job: &mut Job) -> Option<Motion> {
        while self.debugger.state().started && job.output.check_interrupt().is_ok() {
            let Ok(request) = self.requests.recv_timeout(TICK) else { continue };
            let motion = match request.content["command"].as_str().unwrap_or_default() {
                "continue" => Motion::Continue,
                "next" => Motion::Next,
                "stepIn" => Motion::Step,
                "stepOut" => Motion::Finish,
                command => {
                    let body = self.look(job, command, &request.content["arguments"]);
                    self.debugger.respond(&request, body);
                    continue;
                }
            };
            self.debugger.respond(&request, Ok(json!({"allThreadsContinued": true})));
            return Some(motion);
        }
        None
    }

    fn look(&mut self, job: &mut Job, command: &str, arguments: &Value) -> Result<Value> {
        let number = |name: &str| arguments[name].as_u64().unwrap_or_default() as usize;
        match command {
            "stackTrace" => {
                let frames = shown_frames(job)?.into_iter().enumerate();
                Ok(
                    json!({"stackFrames": frames.map(|(id, (frame, _))| self.frame(id, &frame)).collect::<Value>()}),
                )
            }
            "scopes" => {
                let ranks = select(job, number("frameId"))?;
                let scope = |rank| json!({"name": format!("rank {rank}"), "variablesReference": self.refer(rank, Subject::Locals), "expensive": false});
                Ok(json!({"scopes": ranks.iter().take(MOST_SCOPES).map(scope).collect::<Value>()}))
            }
            "variables" => {
                let known = self.references.get(number("variablesReference").wrapping_sub(1));
                let (rank, subject) = known.context("the job has moved since")?.clone();
                let variables =
                    job.variables(&rank.into(), subject)?.into_values().flatten().flatten();
                Ok(
                    json!({"variables": variables.map(|variable| self.variable(rank, variable)).collect::<Value>()}),
                )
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

    fn refer(&mut self, rank: Rank, subject: Subject) -> usize {
        self.references.push((rank, subject));
        self.references.len()
    }

    fn frame(&self, id: usize, frame: &Frame) -> Value {
        let (path, line) = frame
            .location
            .as_ref()
            .map(|place| self.debugger.state().gutter.locate(place))
            .unwrap_or_default();
        json!({"id": id, "name": frame.function, "line": line, "column": 1, "source": {"path": path}})
    }

    fn variable(&mut self, rank: Rank, variable: Variable) -> Value {
        let reference = if variable.has_parts {
            self.refer(rank, Subject::Parts(variable.expression.clone()))
        } else {
            0
        };
        json!({
            "name": variable.name, "value": variable.reading.to_string(), "type": variable.type_name,
            "evaluateName": variable.expression, "variablesReference": reference,
        })
    }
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
    let lead = stacks.iter().min_by_key(|(rank, _)| {
        job.debug.reason(**rank).is_none_or(|reason| *reason == Reason::Paused)
    });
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
