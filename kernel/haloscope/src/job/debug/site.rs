//! From what the user typed to a place for a breakpoint.

use anyhow::{Context, Result, anyhow};
use haloscope_inspection::Site;

use crate::session::Session;

pub fn site(text: &str, session: &mut Session) -> Result<Site> {
    let text = text.replace(['"', '\''], "");
    if let Ok(line @ 1..) = text.parse() {
        let job = session.job()?;
        let ranks = job.choose_to_look(None)?;
        let here =
            job.places(&ranks)?.into_values().find_map(|place| place.frame()?.location.clone());
        return Ok(Site::Line {
            file: here.context("name the file too, as in solver.c:42")?.file,
            line,
        });
    }
    Ok(match text.parse().map_err(|cause: String| anyhow!(cause))? {
        // gdb matches the end of a path, in which `.` and `..` have no place.
        Site::Line { file, line } if file.starts_with('.') => {
            let path = session.host.path(&file).canonicalize();
            Site::Line { file: path.map_or(file, |path| path.display().to_string()), line }
        }
        site => site,
    })
}
