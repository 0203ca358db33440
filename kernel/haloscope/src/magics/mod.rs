//! The magics. Each is one file, whose clap definition also gives its help, its completion and its
//! part of the reference page.

pub mod arrays;
mod bash;
pub mod build;
pub mod cd;
pub mod cluster;
pub mod debug;
mod definition;
mod devices;
pub mod env;
mod explain;
mod export;
mod fails;
pub mod help;
mod kill;
pub mod lab;
mod list;
pub mod loops;
pub mod module;
mod mpi;
mod patch;
mod pwd;
pub mod run;
pub mod rust;
mod writefile;

use std::sync::LazyLock;

use anyhow::{Result, anyhow};

pub use definition::{CellMagic, Definition, Magic};

use crate::report::Report;
use crate::session::Session;
use crate::syntax::Call;

/// The magics by purpose, in the order of the help.
pub static GROUPS: LazyLock<Vec<(&str, Vec<Definition>)>> = LazyLock::new(|| {
    use Definition as D;
    let files = vec![
        D::line::<cd::Cd>(),
        D::line::<pwd::Pwd>(),
        D::line::<env::Env>(),
        D::line::<module::Module>(),
        D::cell::<bash::Bash>(),
        D::cell::<fails::Fails>(),
        D::cell::<writefile::Writefile>(),
        D::cell::<patch::Patch>(),
        D::line::<list::List>(),
    ];
    let launch = vec![
        D::line::<build::Build>(),
        D::line::<run::Run>(),
        D::line::<kill::Kill>(),
        D::line::<devices::Devices>(),
    ];
    vec![
        ("Files and environment", files),
        ("Build and launch", launch),
        ("Nodes", cluster::definitions()),
        ("Debugger", debug::definitions()),
        ("MPI", mpi::definitions()),
        ("Arrays", arrays::definitions()),
        ("Rust", rust::definitions()),
        ("Loops", loops::definitions()),
        ("Labs", lab::definitions().into_iter().chain([D::line::<export::Export>()]).collect()),
        ("Help", vec![D::line::<explain::Explain>(), D::line::<help::Help>()]),
    ]
});

pub fn all() -> impl Iterator<Item = &'static Definition> {
    GROUPS.iter().flat_map(|(_, definitions)| definitions)
}

/// Finds `%name` or `%%name`, or says what may have been meant.
pub fn find(typed: &str) -> Result<&'static Definition> {
    all().find(|definition| definition.name == typed).ok_or_else(|| {
        let bare = |name: &str| name.trim_start_matches('%').to_lowercase();
        let nearest = crate::syntax::nearest(
            &bare(typed),
            all().map(|definition| (bare(&definition.name), &definition.name)),
        );
        let suggestion = nearest.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
        anyhow!("there is no magic {typed}.{suggestion} %help lists them all.")
    })
}

pub fn run(call: &Call, session: &mut Session) -> Result<Report> {
    let marks = if call.body.is_some() { "%%" } else { "%" };
    find(&format!("{marks}{}", call.name))?.run(call, session)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_magic_is_well_formed_and_documented() {
        for definition in super::all() {
            let command = definition.command();
            command.clone().debug_assert();
            assert!(command.get_about().is_some(), "{}", definition.name);
            for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
                assert!(argument.get_help().is_some(), "{} {argument}", definition.name);
            }
        }
    }
}
