//! JupyterLab's visual debugger, which speaks the Debug Adapter Protocol on the control channel.
//!
//! Requests about sources and breakpoints are answered at once. Those about a stopped job go to the
//! cell that stopped at a gutter breakpoint, which stays busy until the job ends or is interrupted.

mod gutter;
mod stopped;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

pub use stopped::{Attendant, Wish};

use super::message::Request;
use super::sockets::Post;
use gutter::Gutter;

/// JupyterLab shows one thread, so ranks appear as scopes.
const THREAD: u32 = 1;

#[derive(Clone)]
pub struct Debugger {
    post: Post,
    state: Arc<Mutex<State>>,
    to_cell: Sender<Request>,
}

#[derive(Default)]
struct State {
    started: bool,
    /// Whether a cell is taking requests.
    stopped: bool,
    /// When the debugger was switched off while it was.
    left: Option<Instant>,
    is_to_terminate: bool,
    gutter: Gutter,
}

fn next_sequence() -> u64 {
    static SEQUENCE: AtomicU64 = AtomicU64::new(1);
    SEQUENCE.fetch_add(1, Ordering::Relaxed)
}

impl Debugger {
    /// `post` replies on the control channel.
    pub fn new(post: Post) -> (Debugger, Receiver<Request>) {
        let (to_cell, requests) = mpsc::channel();
        (Debugger { post, state: Arc::default(), to_cell }, requests)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn receive(&self, request: &Request, interrupt: &AtomicBool) {
        let mut state = self.state();
        let arguments = &request.content["arguments"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let body = match request.content["command"].as_str().unwrap_or_default() {
            "debugInfo" => {
                let mut info = state.gutter.describe();
                info["isStarted"] = state.started.into();
                info["stoppedThreads"] = json!(Vec::from_iter(
                    (state.stopped && state.left.is_none() && !state.is_to_terminate)
                        .then_some(THREAD)
                ));
                Ok(info)
            }
            "initialize" => {
                state.started = true;
                // JupyterLab's Terminate only switches the debugger off and at once on again.
                state.is_to_terminate |= state.left.take().is_some();
                Ok(
                    json!({"supportsConfigurationDoneRequest": true, "supportsTerminateRequest": true, "exceptionBreakpointFilters": []}),
                )
            }
            "disconnect" => {
                state.started = false;
                state.left = state.stopped.then(Instant::now);
                state.is_to_terminate |= arguments["terminateDebuggee"] == true;
                state.gutter.clear();
                Ok(json!({}))
            }
            "terminate" if state.stopped => {
                state.is_to_terminate = true;
                Ok(json!({}))
            }
            "attach" | "configurationDone" | "setExceptionBreakpoints" => Ok(json!({})),
            "dumpCell" => Ok(json!({"sourcePath": state.gutter.dump(text(&arguments["code"]))})),
            "setBreakpoints" => {
                Ok(state.gutter.set(text(&arguments["source"]["path"]), &arguments["breakpoints"]))
            }
            "source" => state
                .gutter
                .source(&text(&arguments["source"]["path"]))
                .map(|content| json!({"content": content})),
            "threads" => Ok(json!({"threads": [{"id": THREAD, "name": "all ranks"}]})),
            "modules" => Ok(json!({"modules": []})),
            "pause" => {
                interrupt.store(true, Ordering::Relaxed);
                Ok(json!({}))
            }
            _ if state.stopped && self.to_cell.send(request.clone()).is_ok() => return,
            _ => not_stopped(),
        };
        self.respond(request, body);
    }

    fn respond(&self, request: &Request, body: Result<Value>) {
        let mut response = json!({
            "type": "response", "seq": next_sequence(), "request_seq": request.content["seq"],
            "command": request.content["command"], "success": body.is_ok(),
        });
        // JupyterLab reads these lists without looking at `success`.
        response["body"] = body.unwrap_or_else(|error| {
            response["message"] = format!("{error:#}").into();
            json!({"stackFrames": [], "scopes": [], "variables": []})
        });
        self.post.reply(request, response);
    }

    fn announce(&self, event: &str, mut body: Value, cell: &Request) {
        body["threadId"] = THREAD.into();
        self.post.broadcast(
            "debug_event",
            cell,
            json!({"type": "event", "seq": next_sequence(), "event": event, "body": body}),
        );
    }
}

fn not_stopped() -> Result<Value> {
    Err(anyhow!("no job is stopped at a gutter breakpoint"))
}
