//! Finds a site's profiles, and lays them over each other: shipped, system, user, notebook.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_host::Host;
use nix::unistd::{Group, User, geteuid};
use toml::{Table, Value};

use crate::Site;

const SHIPPED: [(&str, &str); 6] = [
    ("slurm", include_str!("../sites/slurm.toml")),
    ("pbs", include_str!("../sites/pbs.toml")),
    ("hunter", include_str!("../sites/hunter.toml")),
    ("perlmutter", include_str!("../sites/perlmutter.toml")),
    ("lumi", include_str!("../sites/lumi.toml")),
    ("frontier", include_str!("../sites/frontier.toml")),
];
/// In each layer's folder. Named profiles are beside it, in `sites/NAME.toml`.
const FILE: &str = "haloscope.toml";

pub fn shipped_names() -> impl Iterator<Item = &'static str> {
    SHIPPED.into_iter().map(|(name, _)| name)
}

/// The folders that may hold profiles, weakest first.
pub struct Profiles {
    folders: Vec<PathBuf>,
    /// Those that count only because the work lies there.
    at_hand: Vec<PathBuf>,
}

/// A file from one of the work's folders, with the names of its settings.
pub type Found = (PathBuf, Vec<String>);

impl Profiles {
    /// The current folder counts as well as the notebook's, since labs move there.
    pub fn of(host: &Host, notebook: &Path) -> Profiles {
        let system = host.variable("HALOSCOPE_SYSTEM_CONFIG").unwrap_or("/etc/haloscope");
        let user = crate::record::user_folder(host, "XDG_CONFIG_HOME", ".config").ok();
        let mut folders: Vec<PathBuf> = [system.into()].into_iter().chain(user).collect();
        let mut at_hand = vec![notebook.to_owned(), host.directory.clone()];
        at_hand.dedup();
        at_hand.retain(|folder| !folders.contains(folder));
        folders.extend(at_hand.clone());
        Profiles { folders, at_hand }
    }

    /// A profile can run commands as the user, so one that lies about must be the user's alone.
    fn read(&self, folder: &Path, name: &str, found: &mut Vec<Found>) -> Result<Option<Table>> {
        let path = folder.join(name);
        let is_at_hand = self.at_hand.iter().any(|it| it == folder) && path.exists();
        ensure!(
            !is_at_hand || !others_can_write(&path)?,
            "the settings in {} are not used, since another user can write that file. If you trust it, make it yours alone (`chmod go-w`), or copy it to ~/.config/haloscope/.",
            path.display()
        );
        let table = read(&path)?;
        let name = |(name, value): (&String, &Value)| match value.as_table() {
            Some(inner) => format!("{name} ({})", Vec::from_iter(inner.keys().cloned()).join(", ")),
            None => name.clone(),
        };
        let names = table.as_ref().filter(|_| is_at_hand).map(|it| it.iter().map(name).collect());
        found.extend(names.map(|names| (path, names)));
        Ok(table)
    }

    /// The site called `name`, or else the one that the layers name, if any does.
    pub fn load(&self, name: Option<&str>) -> Result<(Site, Vec<Found>)> {
        let mut found = Vec::new();
        let general = self.folders.iter().map(|folder| self.read(folder, FILE, &mut found));
        let general = general.collect::<Result<Vec<_>>>()?;
        let site_of = |table: &Table| Some(table.get("site")?.as_str()?.to_owned());
        let name = name.map(str::to_owned).or(general.iter().flatten().rev().find_map(site_of));

        let shipped = SHIPPED.iter().find(|(known, _)| Some(*known) == name.as_deref());
        let mut merged = shipped.map_or(Ok(Table::new()), |(_, text)| parse(text))?;
        let mut is_known = name.is_none() || shipped.is_some();
        for (folder, general) in self.folders.iter().zip(general) {
            let file = name.as_ref().map(|name| format!("sites/{name}.toml"));
            let named =
                file.map(|file| self.read(folder, &file, &mut found)).transpose()?.flatten();
            // Settings that were made for another site do not apply.
            let general =
                general.filter(|table| site_of(table).is_none() || site_of(table) == name);
            is_known |= named.is_some()
                || general
                    .as_ref()
                    .is_some_and(|table| table.len() > 1 && site_of(table).is_some());
            named.into_iter().chain(general).for_each(|layer| lay_over(&mut merged, layer));
        }
        ensure!(
            is_known,
            "there is no site {0}. Haloscope comes with {1}; your own goes in ~/.config/haloscope/sites/{0}.toml.",
            name.unwrap_or_default(),
            Vec::from_iter(shipped_names()).join(", ")
        );
        let site = Site { site: name, ..merged.try_into()? };
        site.check().context("the site profile is wrong")?;
        Ok((site, found))
    }
}

fn others_can_write(path: &Path) -> Result<bool> {
    let (file, link, me) = (path.metadata()?, path.symlink_metadata()?, geteuid());
    // Many systems give each user a group, and files that it can write.
    let is_own_group = || -> Option<bool> {
        let (group, user) = (Group::from_gid(file.gid().into()).ok()??, User::from_uid(me).ok()??);
        Some(group.name == user.name && group.mem.iter().all(|member| *member == user.name))
    };
    Ok([&file, &link].iter().any(|it| ![0, me.as_raw()].contains(&it.uid()))
        || file.mode() & 0o002 != 0
        || (file.mode() & 0o020 != 0 && is_own_group() != Some(true)))
}

fn read(path: &Path) -> Result<Option<Table>> {
    let table = match std::fs::read_to_string(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        text => text.map_err(anyhow::Error::from).and_then(|text| parse(&text)),
    };
    table.map(Some).with_context(|| format!("cannot use the site profile {}", path.display()))
}

fn parse(text: &str) -> Result<Table> {
    // First by itself, while a mistake can still be shown with its line.
    toml::from_str::<Site>(text)?;
    Ok(toml::from_str(text)?)
}

/// Tables are merged, and all else is replaced.
fn lay_over(base: &mut Table, layer: Table) {
    for (name, value) in layer {
        match (base.get_mut(&name), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => base.extend(layer),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(layers: &[&str], name: Option<&str>) -> Result<Site> {
        let folders: Vec<_> = layers.iter().map(|_| tempfile::tempdir().unwrap()).collect();
        for (folder, text) in folders.iter().zip(layers) {
            std::fs::write(folder.path().join(FILE), text).unwrap();
        }
        let folders = folders.iter().map(|folder| folder.path().into()).collect();
        Ok(Profiles { folders, at_hand: Vec::new() }.load(name)?.0)
    }

    #[test]
    fn each_shipped_profile_says_what_is_unconfirmed() {
        for name in shipped_names() {
            let site = load(&[], Some(name)).unwrap();
            assert!(site.scheduler.is_some() && !site.unconfirmed.is_empty(), "{name}");
        }
    }

    #[test]
    fn later_layers_win_setting_by_setting() {
        let system = "site = 'hunter'\nqueue = 'test'\naccount = 'course'";
        let user = "\u{feff}account = 'mine'\r\nvariables = { HSA_XNACK = '0' }\r\n";
        let site = load(&[system, user, "nodes = 3"], None).unwrap();
        assert_eq!((site.queue.unwrap(), site.account.unwrap()), ("test".into(), "mine".into()));
        assert_eq!((site.nodes, site.arch.unwrap()), (3, "gfx942".into()));
        assert_eq!(Vec::from_iter(site.variables.into_values()), ["0", "1"]);
    }

    #[test]
    fn settings_for_another_site_are_left_out() {
        let site = load(&["site = 'hunter'\nqueue = 'test'"], Some("slurm")).unwrap();
        assert_eq!(site.queue, None);
    }

    #[test]
    fn a_mistake_is_shown_with_its_file_and_line() {
        let said = |text| format!("{:#}", load(&[text], None).unwrap_err());
        let typo = said("nodes = 1\nqeue = 'a'");
        assert!([FILE, "line 2", "`queue`"].iter().all(|part| typo.contains(part)), "{typo}");
        assert!(said("site = 'huntr'").contains("there is no site huntr"));
        assert!(said("nodes = 0").contains("at least 1"));
    }

    #[test]
    fn fuzz_profiles() {
        let samples =
            [SHIPPED[2].1, SHIPPED[3].1, "nodes = 2\nidle = '20m'\nsilence = '9s'\nports = [1, 2]"];
        haloscope_fuzz::text(&samples, |text| {
            let site: Site = parse(text)?.try_into()?;
            site.check().map(|()| std::time::Instant::now() + site.time + site.idle + site.silence)
        });
    }
}
