//! The magics. Each is one file, whose clap definition also gives its help, its completion and its
//! part of the reference page.

pub mod accept;
mod arrays;
pub mod assist;
mod bash;
pub mod build;
pub mod cd;
pub mod cluster;
mod completion;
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
mod replay;
pub mod run;
pub mod rust;
mod writefile;

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use haloscope_report::{Report, shell};

pub use definition::{CellMagic, Definition, Magic};

use crate::session::Session;
use crate::syntax::{Role, Statement};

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
        D::line::<accept::Accept>(),
        D::line::<devices::Devices>(),
    ];
    let passing_on = [D::line::<export::Export>(), D::line::<replay::Replay>()];
    vec![
        ("Files and environment", files),
        ("Build and launch", launch),
        ("Nodes", cluster::definitions()),
        ("Debugger", debug::definitions()),
        ("MPI", mpi::definitions()),
        ("Arrays", arrays::definitions()),
        ("Rust", rust::definitions()),
        ("Loops", loops::definitions()),
        ("Labs", lab::definitions().into_iter().chain(passing_on).collect()),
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

pub(crate) fn run(statement: &Statement, session: &mut Session) -> Result<Report> {
    match statement {
        Statement::Shell(script) => {
            shell(script, &[], &haloscope_toolchain::for_shell(&session.host), &session.output)
                .map(|()| Report::default())
        }
        Statement::Help(name) => help::describe(name),
        Statement::Magic(call) => find(&call.marked_name())?.run(call, session),
    }
}

pub(crate) fn role(statement: &Statement, host: &haloscope_host::Host) -> Role {
    match statement {
        Statement::Shell(_) => Role::Other,
        Statement::Help(_) => Role::Looks,
        // One that is mistyped does nothing but say so.
        Statement::Magic(call) => {
            find(&call.marked_name()).and_then(|it| it.role(call, host)).unwrap_or(Role::Looks)
        }
    }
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

    #[test]
    fn fuzz_cells_and_every_magics_options() {
        use crate::syntax::{Cell, Statement};
        let folder = tempfile::tempdir().unwrap();
        let host = haloscope_host::Host::default().in_folder(folder.path());
        let samples = [
            "# a\n%build a.c \\\n 'b c.c' -DN=${N} -o ~/x\n!ls –l\n%run? ",
            "%run –n 4 --timeout 1h30m --mpi mpich ./a “b c” < in",
            "%alloc --nodes 2 --time 01:30:00 --idle 5m",
            "%print --ranks 0,2-3 m[\"a --log\"] * -x\n%focus --block 1,2 --thread (3)",
            "%grid --cells nx,f(a,b) --origin 0,0 --ghost 2 --periodic x,y",
            "%view u(:,1) --window 0:7,3:5 --slice z=4 --range 0:1.5\n%halo u --boundary x=negate,y-=0",
            "%%invariant --at a.c:3\nmass: conserved sum(u)",
        ];
        haloscope_fuzz::text(&samples, |text| {
            let Ok(Cell::Statements(statements)) = Cell::parse(text) else { return };
            for statement in statements.iter().take(20) {
                let Statement::Magic(call) = statement else { continue };
                let _ = super::find(&call.marked_name()).and_then(|definition| {
                    let words = definition.words(&call.arguments, &host)?;
                    Ok(definition.command().try_get_matches_from(words)?)
                });
            }
        });
    }
}
