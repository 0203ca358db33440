//! The Jupyter messaging protocol. No other module knows it.
//!
//! The sockets live on one thread and cells run on another, so that the heartbeat and the control
//! channel answer whatever a cell is doing.

mod history;
mod message;
mod shell;
mod sockets;
mod visual;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use haloscope_session::notebook::{DISPLAY_NAME, KERNEL_NAME, language_info};
use serde::Deserialize;
use serde_json::{Value, json};

const PROTOCOL_VERSION: &str = "5.3";

#[derive(Deserialize)]
struct Connection {
    transport: String,
    ip: String,
    key: String,
    signature_scheme: String,
    shell_port: u16,
    control_port: u16,
    iopub_port: u16,
    stdin_port: u16,
    hb_port: u16,
}

impl Connection {
    fn endpoint(&self, port: u16) -> String {
        match self.transport.as_str() {
            "ipc" => format!("ipc://{}-{port}", self.ip),
            transport => format!("{transport}://{}:{port}", self.ip.replace('*', "0.0.0.0")),
        }
    }
}

/// Serves until a client asks for a shutdown.
pub fn serve(connection_file: &Path, interrupt: Arc<AtomicBool>) -> Result<()> {
    let connection: Connection = serde_json::from_str(&haloscope_host::files::read_text(
        connection_file,
    )?)
    .with_context(|| format!("{} is not a Jupyter connection file", connection_file.display()))?;
    ensure!(
        connection.key.is_empty() || connection.signature_scheme == "hmac-sha256",
        "the signature scheme {} is not supported; use hmac-sha256",
        connection.signature_scheme
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(sockets::serve(&connection, connection_file.to_owned(), interrupt))
}

pub fn kernelspec(executable: &Path) -> Value {
    json!({
        "argv": [executable, "kernel", "{connection_file}"],
        "display_name": DISPLAY_NAME,
        "language": "rust",
        "interrupt_mode": "message",
        "metadata": {"debugger": true},
    })
}

fn kernel_info() -> Value {
    json!({
        "status": "ok",
        "protocol_version": PROTOCOL_VERSION,
        "implementation": KERNEL_NAME,
        "implementation_version": env!("CARGO_PKG_VERSION"),
        "language_info": language_info(),
        "banner": "Haloscope: build, launch and inspect MPI and GPU programs. %help lists the magics.",
        "help_links": [],
        "debugger": true,
        "supported_features": ["debugger"],
    })
}
