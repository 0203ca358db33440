//! Encrypted connections between the holders of one key.
//!
//! Both ends prove, by TLS 1.3, that they could read the same owner-only file. What the caller gets
//! is an ordinary local socket, so the code on top of it is the same with and without a network. A
//! thread carries the bytes across, and closes the socket when the other end falls silent.

mod access;
mod listener;
mod pump;

use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use access::Access;
pub use listener::Listener;

/// A site's rules for connections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Network {
    /// Listen on this interface alone. Otherwise on all, under the machine's name.
    pub interface: Option<String>,
    /// The lowest and highest port that may be listened on.
    pub ports: Option<(u16, u16)>,
    /// A peer that says nothing for this long is taken for dead.
    pub silence: Duration,
}

pub struct Tunnel {
    pub stream: UnixStream,
    pub health: Health,
}

/// What has become of a tunnel. Once it has ended: for how long the peer had been silent, if it was.
#[derive(Clone, Default)]
pub struct Health(Arc<OnceLock<Option<Duration>>>);

impl Health {
    pub fn is_open(&self) -> bool {
        self.0.get().is_none()
    }

    pub fn silent_for(&self) -> Option<Duration> {
        *self.0.get()?
    }
}
