//! What only the kernel's link and the lead agent say to each other, and where they meet.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Launch, Notice};

/// The first message on a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The kernel's [`crate::VERSION`].
    pub version: u32,
    pub launch: Launch,
    /// Without it, the ranks run on the lead's machine.
    pub spread: Option<Spread>,
}

/// How a job lies on an allocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub folder: Folder,
    /// How many the allocation has.
    pub nodes: u32,
    pub launcher_options: Vec<String>,
    /// How long a launch may go without a rank starting.
    pub patience: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromLead {
    Notice(Notice),
    /// As [`Notice::Broken`], and the allocation's next job would fare no better.
    Unreachable {
        cause: String,
    },
}

/// An allocation's owner-only folder, on a file system that the kernel and the nodes share. The
/// allocation ends when it is removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn key(&self) -> PathBuf {
        self.0.join("key")
    }

    /// Appears once the batch job is ready, with where it listens.
    pub fn address(&self) -> PathBuf {
        self.0.join("address")
    }

    /// Holds a file for each kernel that wants to be dialled, named after its address.
    pub fn callers(&self) -> PathBuf {
        self.0.join("callers")
    }

    /// Kernels rewrite it while they are at work.
    pub fn used(&self) -> PathBuf {
        self.0.join("used")
    }

    /// Left by an allocation that has given itself back.
    pub fn idled(&self) -> PathBuf {
        self.0.join("idled")
    }

    /// Left by the batch job when it is told to end.
    pub fn terminated(&self) -> PathBuf {
        self.0.join("terminated")
    }
}
