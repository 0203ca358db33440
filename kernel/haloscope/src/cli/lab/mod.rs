//! `haloscope lab`, for students and instructors.

mod new;
mod progress;
mod test;

use std::path::PathBuf;

use anyhow::Result;
use haloscope_report::text;
use haloscope_session::magics::lab::manage::Action;

use super::terminal;

/// List, start, write and test labs, and see how far a class has come
#[derive(clap::Subcommand)]
pub enum Lab {
    /// List the labs
    List,
    /// Copy a lab with its notebook; no file of yours is overwritten
    Start {
        /// A lab's name, or the folder of one
        name: String,
        /// Where the copy goes; by default ./NAME
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    New(new::New),
    Test(test::Test),
    Progress(progress::Class),
}

impl Lab {
    pub fn run(self) -> Result<bool> {
        let action = match self {
            Lab::List => Action::List,
            Lab::Start { name, folder } => Action::Start { name, folder },
            Lab::New(new) => return new.run().map(|()| true),
            Lab::Test(test) => return test.run(),
            Lab::Progress(class) => return class.run(),
        };
        let mut session = super::session(Box::new(terminal::show))?;
        let before = session.host.directory.clone();
        let report = action.run(&mut session)?;
        if session.host.directory != before {
            terminal::say(&format!(
                "The lab and its notebook are in {}",
                session.host.directory.display()
            ));
        }
        terminal::say(&text::render(&report.blocks, false));
        Ok(true)
    }
}
