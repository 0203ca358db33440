//! The node's side of its connections to rank wrappers.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::SyncSender;
use std::thread;

use anyhow::Result;
use haloscope_wire::{Ending, Program, frame};

use super::Input;
use crate::wrapper::{Message, Orders, SOCKET};

/// Greets each wrapper that connects, and passes on what it says.
pub fn listen(folder: &Path, program: Program, inbox: SyncSender<Input>) -> Result<()> {
    let listener = UnixListener::bind(folder.join(SOCKET))?;
    let orders = Orders { program, agent_pid: std::process::id() };
    thread::spawn(move || {
        for mut wrapper in listener.incoming().flatten() {
            if frame::send(&mut wrapper, &orders).is_ok() {
                let inbox = inbox.clone();
                thread::spawn(move || attend(wrapper, &inbox));
            }
        }
    });
    Ok(())
}

fn attend(wrapper: UnixStream, inbox: &SyncSender<Input>) -> Option<()> {
    let mut messages = frame::incoming(wrapper.try_clone().ok()?);
    let rank = match messages.next()? {
        Message::Started { rank, pid } => {
            inbox.send(Input::Started { rank, pid, wrapper }).map(|()| rank)
        }
        Message::CannotStart(cause) => return inbox.send(Input::CannotStart(cause)).ok(),
        _ => return None,
    };
    let rank = rank.ok()?;
    // A wrapper that is killed takes its rank along, and cannot say so.
    messages
        .chain([Message::Ended(Ending::Terminated)])
        .try_for_each(|message| inbox.send(Input::Wrapper(rank, message)).ok())
}
