//! The five sockets, and the control channel's requests.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use zeromq::{
    PubSocket, RepSocket, RouterSocket, Socket, SocketRecv, SocketSend, ZmqMessage, ZmqResult,
};

use super::message::{Codec, Request};
use super::visual::{Attendant, Debugger};
use super::{Connection, kernel_info, shell};

/// How long a shutdown waits for the running cell, and then for the last messages to leave.
const CELL_PATIENCE: Duration = Duration::from_secs(3);
const LINGER: Duration = Duration::from_millis(30);

/// Sends from any thread. Each socket has a queue of its own, so a stuck client holds up no other.
#[derive(Clone)]
pub struct Post {
    codec: Codec,
    iopub: UnboundedSender<ZmqMessage>,
    replies: UnboundedSender<ZmqMessage>,
}

impl Post {
    pub fn reply(&self, request: &Request, content: Value) {
        let _ = self.replies.send(self.codec.reply(request, content));
    }

    pub fn broadcast(&self, kind: &str, parent: &Request, content: Value) {
        let _ = self.iopub.send(self.codec.broadcast(kind, parent, content));
    }

    pub fn close_comm(&self, opening: &Request, data: Value, buffers: Vec<Vec<u8>>) {
        let content = json!({"comm_id": opening.content["comm_id"], "data": data});
        let message = self.codec.broadcast("comm_close", opening, content);
        let _ = self.iopub.send(Codec::with_buffers(message, buffers));
    }

    pub fn status(&self, state: &str, parent: &Request) {
        self.broadcast("status", parent, json!({"execution_state": state}));
    }

    fn accept(&self, frames: ZmqResult<ZmqMessage>) -> Option<Request> {
        let request = frames.map_err(Into::into).and_then(|frames| self.codec.decode(frames));
        request.inspect_err(|cause| eprintln!("haloscope: dropped a message: {cause:#}")).ok()
    }
}

async fn bind<S: Socket>(connection: &Connection, port: u16) -> Result<S> {
    let endpoint = connection.endpoint(port);
    if let Some(path) = endpoint.strip_prefix("ipc://") {
        // A kernel that was killed leaves its socket, and a restart reuses the name.
        let _ = std::fs::remove_file(path);
    }
    let mut socket = S::new();
    socket.bind(&endpoint).await.with_context(|| format!("cannot listen on {endpoint}"))?;
    Ok(socket)
}

fn queue_for(mut socket: impl SocketSend + Send + 'static) -> UnboundedSender<ZmqMessage> {
    let (sender, mut queue) = unbounded_channel();
    tokio::spawn(async move {
        while let Some(message) = queue.recv().await {
            if let Err(error) = socket.send(message).await {
                eprintln!("haloscope: a client left before its reply: {error}");
            }
        }
    });
    sender
}

async fn echo(mut heartbeat: RepSocket) {
    loop {
        if let Ok(ping) = heartbeat.recv().await {
            let _ = heartbeat.send(ping).await;
        }
    }
}

pub async fn serve(
    connection: &Connection,
    file: std::path::PathBuf,
    interrupt: Arc<AtomicBool>,
) -> Result<()> {
    let iopub = queue_for(bind::<PubSocket>(connection, connection.iopub_port).await?);
    let (shell_replies, mut shell_requests) =
        bind::<RouterSocket>(connection, connection.shell_port).await?.split();
    let (control_replies, mut control_requests) =
        bind::<RouterSocket>(connection, connection.control_port).await?.split();
    // No cell asks for input, but clients connect to it.
    let _stdin: RouterSocket = bind(connection, connection.stdin_port).await?;
    tokio::spawn(echo(bind(connection, connection.hb_port).await?));

    let control =
        Post { codec: Codec::new(&connection.key), iopub, replies: queue_for(control_replies) };
    let post = Post { replies: queue_for(shell_replies), ..control.clone() };
    post.status("starting", &Request::default());
    let (to_cells, requests) = mpsc::channel();
    let host = haloscope_host::Host::current()?;
    let flag = interrupt.clone();
    let (debugger, for_cells) = Debugger::new(control.clone());
    let attendant = Attendant::new(debugger.clone(), for_cells);
    let cells = std::thread::Builder::new().name("cells".into()).stack_size(16 << 20);
    let cells = cells.spawn(move || shell::serve(host, &file, post, &requests, attendant, flag))?;

    // Jupyter sets this for a kernel that should not outlive it.
    let parent = std::env::var_os("JPY_PARENT_PID").map(|_| std::os::unix::process::parent_id());
    let mut watch = tokio::time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            frames = shell_requests.recv() => match control.accept(frames) {
                Some(request) => to_cells.send(request).ok().context("the cells' thread has died")?,
                None => continue,
            },
            frames = control_requests.recv() => {
                if control.accept(frames).is_some_and(|request| !obey(&request, &control, &debugger, &interrupt)) {
                    break;
                }
            }
            _ = watch.tick() => {
                if cells.is_finished() || parent.is_some_and(|pid| pid != std::os::unix::process::parent_id()) {
                    break;
                }
            }
        }
    }

    drop(to_cells);
    let finished = async {
        while !cells.is_finished() {
            interrupt.store(true, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    // Agents end their ranks when our process goes, so a stubborn cell need not be waited for.
    let _ = tokio::time::timeout(CELL_PATIENCE, finished).await;
    tokio::time::sleep(LINGER).await;
    Ok(())
}

/// Answers a control request. False after a shutdown.
fn obey(request: &Request, post: &Post, debugger: &Debugger, interrupt: &AtomicBool) -> bool {
    post.status("busy", request);
    match request.kind() {
        "kernel_info_request" => post.reply(request, kernel_info()),
        "debug_request" => debugger.receive(request, interrupt),
        "interrupt_request" => {
            interrupt.store(true, Ordering::Relaxed);
            post.reply(request, json!({"status": "ok"}));
        }
        "shutdown_request" => post.reply(request, shutdown_reply(request)),
        other => eprintln!("haloscope: ignored a control message of type {other}"),
    }
    post.status("idle", request);
    request.kind() != "shutdown_request"
}

pub fn shutdown_reply(request: &Request) -> Value {
    json!({"status": "ok", "restart": request.content["restart"] == true})
}
