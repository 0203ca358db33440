//! Lmod and Environment Modules.

use anyhow::{Context, Result, bail};
use haloscope_host::{Environment, files};

use super::Cluster;

/// `module` is a shell function, which only a login shell defines. `$1` receives the environment.
const SCRIPT: &str = r#"
saved=$1; shift
for init in "$MODULESHOME/init/bash" /etc/profile.d/{lmod,modules,z00_lmod}.sh /etc/profile; do
    type module >/dev/null 2>&1 && break
    [ -r "$init" ] && . "$init" >/dev/null 2>&1
done
type module >/dev/null 2>&1 || exit 0
LMOD_PAGER=none MODULES_PAGER=cat module "$@" 2>&1 && /usr/bin/env -0 >"$saved"
"#;
/// Set by the shell itself, not by a module.
const SHELLS_OWN: [&str; 3] = ["_", "SHLVL", "HALOSCOPE_SCRIPT"];

impl Cluster<'_> {
    pub fn module(&mut self, arguments: &[String]) -> Result<()> {
        let (_file, saved) = haloscope_host::file_in_memory()?;
        let all = [&[saved.display().to_string()], arguments].concat();
        haloscope_report::shell(SCRIPT, &all, self.host, self.output)
            .with_context(|| format!("`module {}` failed", arguments.join(" ")))?;
        let listing = files::read_text(&saved)?;
        let variables = listing.split('\0').filter_map(|entry| entry.split_once('='));
        let environment: Environment = variables
            .filter(|(name, _)| !SHELLS_OWN.contains(name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        if environment.is_empty() {
            bail!(
                "this machine has no `module` command: neither Lmod nor Environment Modules was found."
            );
        }
        self.host.environment = environment;
        Ok(())
    }
}
