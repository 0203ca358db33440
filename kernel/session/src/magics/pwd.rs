use anyhow::Result;
use haloscope_report::{Block, Report};

use super::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show the folder that cells work in
#[derive(clap::Parser)]
#[command(name = "pwd")]
pub struct Pwd {}

impl Magic for Pwd {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let folder = session.host.directory.display().to_string();
        Ok(Report::default().field("directory", &folder).block(Block::Code(folder)))
    }
}
