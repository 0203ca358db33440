use anyhow::{Context, Result};
use haloscope_report::{Report, Tone};

use super::Magic;
use crate::lab::REPLAY_MARK;
use crate::session::Session;

/// Start afresh in a new folder, which later cells cannot write outside
///
/// Each export begins with it, so that Run All harms nothing, wherever the notebook lies. The folder is
/// `replay`, or `replay-2` and so on. It ends the job, and puts back the variables that the kernel started with.
#[derive(clap::Parser)]
#[command(name = "replay")]
pub struct Replay {
    /// Stay in the replay's folder, and only do what a restart of the kernel does
    #[arg(long)]
    restart: bool,
}

impl Magic for Replay {
    fn run(self, session: &mut Session) -> Result<Report> {
        let current = session.host.confined_to.clone().filter(|it| it.join(REPLAY_MARK).exists());
        let folder = if self.restart {
            current.context("no replay has begun. Run the notebook from its first cell.")?
        } else {
            let parent = current.as_ref().and_then(|it| it.parent());
            let parent = parent.unwrap_or(&session.host.directory);
            let numbered = (2..).map(|number| format!("replay-{number}"));
            let mut folders =
                ["replay".into()].into_iter().chain(numbered).map(|it| parent.join(it));
            let folder = folders.find(|it| it.symlink_metadata().is_err()).expect("they never end");
            haloscope_host::files::write(&folder.join(REPLAY_MARK), "")?;
            session.journal.set_aside()?;
            folder
        };
        session.start_afresh();
        session.enter(&folder)?;
        session.host.confined_to = Some(session.host.directory.clone());
        let name = folder.file_name().unwrap_or_default().display();
        Ok(Report::titled(Tone::Plain, format!("Cells now run in the folder `{name}`.")))
    }
}
