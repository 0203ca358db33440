//! The shell channel's requests, answered in order on the thread that runs cells.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use haloscope_base::Stream;
use haloscope_host::Host;
use haloscope_inspection::Motion;
use haloscope_report::{Output, Publication};
use haloscope_session::Session;
use haloscope_session::magics::assist;
use haloscope_session::notebook::{self, CellError};
use serde_json::{Value, json};

use super::history::History;
use super::kernel_info;
use super::message::Request;
use super::sockets::{Post, shutdown_reply};
use super::visual::{Attendant, Wish};

/// Run All sends its cells one by one, and those still on their way must be aborted too.
const STRAGGLERS: Duration = Duration::from_millis(50);
/// Each comm of this name carries one question, and is closed with its answer.
const COMM_TARGET: &str = "haloscope";

struct Shell<'a> {
    session: Session,
    post: Post,
    requests: &'a Receiver<Request>,
    /// Requests that have been taken ahead of their turn.
    waiting: VecDeque<Request>,
    /// How many of them were waiting when a cell failed.
    behind_error: usize,
    /// Whether a cell is paused in the visual debugger.
    is_paused: bool,
    history: History,
    attendant: Attendant,
    publisher: Rc<RefCell<Publisher>>,
}

/// Turns a cell's publications into messages.
#[derive(Clone)]
struct Publisher {
    post: Post,
    /// `None` while a cell runs silently.
    parent: Option<Request>,
    count: usize,
    progress_id: Option<String>,
    /// The text of the cell's result, for the history.
    result: Option<String>,
}

pub fn serve(
    host: Host,
    connection_file: &Path,
    post: Post,
    requests: &Receiver<Request>,
    attendant: Attendant,
    interrupt: Arc<AtomicBool>,
) {
    let publisher = Rc::new(RefCell::new(Publisher {
        post: post.clone(),
        parent: None,
        count: 0,
        progress_id: None,
        result: None,
    }));
    let frontend = publisher.clone();
    let output = Output::new(
        Box::new(move |publication| frontend.borrow_mut().publish(publication)),
        interrupt,
    );
    let mut session = haloscope_session::open(host, output);
    session.journal.resume(connection_file, &session.host);
    let mut shell = Shell {
        session,
        post,
        requests,
        waiting: VecDeque::new(),
        behind_error: 0,
        is_paused: false,
        history: History::default(),
        attendant,
        publisher,
    };
    loop {
        let Some(request) = shell.waiting.pop_front().or_else(|| requests.recv().ok()) else {
            return;
        };
        let abort = shell.behind_error > 0;
        shell.behind_error -= usize::from(abort);
        shell.serve(&request, abort);
        if request.kind() == "shutdown_request" {
            return;
        }
    }
}

impl Shell<'_> {
    fn serve(&mut self, request: &Request, abort: bool) {
        self.post.status("busy", request);
        if request.kind() == "comm_open" {
            self.answer_comm(request);
        } else if let Some(content) = self.answer(request, abort) {
            self.post.reply(request, content);
        } else {
            eprintln!("haloscope: ignored a message of type {}", request.kind());
        }
        self.post.status("idle", request);
    }

    fn answer_comm(&mut self, request: &Request) {
        if request.content["target_name"] != COMM_TARGET {
            return self.post.close_comm(request, json!({}), Vec::new());
        }
        let answer =
            || self.session.answer(serde_json::from_value(request.content["data"].clone())?);
        let outcome = catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(|_| {
            Err(anyhow::anyhow!("Haloscope itself failed; the kernel's log has the details."))
        });
        match outcome {
            Ok((answer, buffers)) => {
                self.post.close_comm(request, json!({"answer": answer}), buffers)
            }
            Err(error) => {
                self.post.close_comm(request, json!({"error": format!("{error:#}")}), Vec::new())
            }
        }
    }

    fn answer(&mut self, request: &Request, abort: bool) -> Option<Value> {
        let code = request.content["code"].as_str().unwrap_or_default();
        // The protocol counts characters, and Rust counts bytes.
        let cursor = request.content["cursor_pos"]
            .as_u64()
            .and_then(|at| code.char_indices().nth(at as usize));
        let cursor = cursor.map_or(code.len(), |(at, _)| at);
        Some(match request.kind() {
            "kernel_info_request" => kernel_info(),
            "execute_request" if abort => {
                json!({"status": "aborted", "execution_count": self.history.len()})
            }
            "execute_request" => self.execute(request),
            "complete_request" => {
                let (start, matches) = assist::complete(&mut self.session, code, cursor);
                let [start, end] = [start, cursor].map(|at| code[..at].chars().count());
                json!({"status": "ok", "matches": matches, "cursor_start": start, "cursor_end": end, "metadata": {}})
            }
            "inspect_request" => {
                let data = assist::inspect(&mut self.session, code, cursor);
                json!({"status": "ok", "found": data.is_some(), "data": data.unwrap_or_default(), "metadata": {}})
            }
            "is_complete_request" => match assist::is_complete(code) {
                Some(true) => json!({"status": "complete"}),
                Some(false) => json!({"status": "incomplete", "indent": ""}),
                None => json!({"status": "invalid"}),
            },
            "history_request" => {
                json!({"status": "ok", "history": self.history.select(&request.content)})
            }
            "comm_info_request" => json!({"status": "ok", "comms": {}}),
            "shutdown_request" => shutdown_reply(request),
            _ => return None,
        })
    }

    /// Serves the debugger, and whatever only looks, until the job is to do more than stand still.
    fn pause(&mut self, cell: &Request) -> anyhow::Result<Wish> {
        // Cells that were sent along with this one keep their order.
        self.waiting.extend(self.requests.try_iter());
        self.attendant.hold(cell);
        self.is_paused = true;
        let wish = loop {
            match self.session.job().map(|job| self.attendant.serve(job)) {
                Ok(None) => {}
                Ok(Some(wish)) => break Ok(wish),
                Err(error) => break Err(error),
            }
            let Ok(request) = self.requests.try_recv() else { continue };
            let must_wait = match request.kind() {
                "execute_request" => {
                    !request.content["code"].as_str().is_some_and(|it| self.session.only_looks(it))
                }
                kind => kind == "shutdown_request",
            };
            if must_wait {
                self.waiting.push_back(request);
                continue;
            }
            let own = self.publisher.borrow().clone();
            self.serve(&request, false);
            *self.publisher.borrow_mut() = own;
            self.post.status("busy", cell);
        };
        self.is_paused = false;
        self.attendant.release(cell);
        wish
    }

    /// If `cell` has brought the job to a gutter breakpoint, follows the debugger until it lets go.
    fn debug_visually(&mut self, cell: &Request) -> anyhow::Result<()> {
        let mut is_held = !self.is_paused && self.session.gutter.take_hit(&mut self.session.jobs);
        while is_held {
            let (wish, session) = (self.pause(cell)?, &mut self.session);
            let motion = match wish {
                Wish::Move(motion) => motion,
                Wish::Leave => break,
                Wish::Terminate => return session.run_code("%kill", |_| {}),
            };
            session.gutter.set(self.attendant.sites(&session.host), &mut session.jobs);
            match session.job()?.resume(None, motion).map_err(|error| session.show_failure(error)) {
                // A step that cannot be made, such as out of `main`, leaves the job where it was.
                Err(error) if motion != Motion::Continue && session.jobs.open().is_some() => {
                    session.output.write(Stream::Stderr, &format!("{error:#}\n"));
                }
                report => {
                    let report = report.inspect_err(|_| session.output.settle())?;
                    session.gutter.take_hit(&mut session.jobs);
                    is_held = report.is_stopped()
                        && session.jobs.open().is_some()
                        && session.output.check_interrupt().is_ok();
                    if !is_held || !report.findings.is_empty() {
                        session.show(report);
                    }
                }
            }
            session.output.settle();
        }
        Ok(())
    }

    fn execute(&mut self, request: &Request) -> Value {
        let content = &request.content;
        let silent = content["silent"] == true;
        let stored = !silent && content["store_history"] != false;
        let count = self.history.len() + usize::from(stored);
        let code = content["code"].as_str();
        if !silent {
            self.post.broadcast(
                "execute_input",
                request,
                json!({"code": code.unwrap_or_default(), "execution_count": count}),
            );
        }
        let parent = (!silent).then(|| request.clone());
        *self.publisher.borrow_mut() =
            Publisher { post: self.post.clone(), parent, count, progress_id: None, result: None };
        let outcome = match code {
            Some(code) => {
                self.session
                    .gutter
                    .set(self.attendant.sites(&self.session.host), &mut self.session.jobs);
                self.session.run_cell(code)
            }
            None => Err(CellError { name: "Error", message: "the request has no code".into() }),
        };
        if stored {
            self.history.push(code.unwrap_or_default(), self.publisher.borrow_mut().result.take());
        }
        let Err(error) = outcome.and_then(|()| Ok(self.debug_visually(request)?)) else {
            return json!({"status": "ok", "execution_count": count, "payload": [], "user_expressions": {}});
        };
        let mut reply = notebook::error_fields(&error);
        if !silent {
            self.post.broadcast("error", request, reply.clone());
            if content["stop_on_error"] != false && !self.is_paused {
                self.waiting
                    .extend(std::iter::from_fn(|| self.requests.recv_timeout(STRAGGLERS).ok()));
                self.behind_error = self.waiting.len();
            }
        }
        (reply["status"], reply["execution_count"]) = ("error".into(), count.into());
        reply
    }
}

impl Publisher {
    fn publish(&mut self, publication: Publication) {
        let Some(parent) = &self.parent else { return };
        let (kind, content) = match publication {
            Publication::Progress(line) => {
                let kind =
                    if self.progress_id.is_some() { "update_display_data" } else { "display_data" };
                let id =
                    self.progress_id.take().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
                self.progress_id = line.is_some().then(|| id.clone());
                (
                    kind,
                    json!({"data": {"text/plain": line.unwrap_or_default()}, "metadata": {}, "transient": {"display_id": id}}),
                )
            }
            publication => {
                if let Publication::Result(bundle) = &publication {
                    self.result =
                        bundle.get("text/plain").and_then(Value::as_str).map(str::to_owned);
                }
                let Some(output) = notebook::output_fields(publication, self.count) else { return };
                output
            }
        };
        self.post.broadcast(kind, parent, content);
    }
}
