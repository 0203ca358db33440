//! Finds an MPI's compiler wrappers and launcher, and which MPI a program was linked with.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use haloscope_host::Host;
use haloscope_scheduler::Launcher;

/// Chooses the MPI where a magic does not.
pub const VARIABLE: &str = "HALOSCOPE_MPI";
/// Name a site's own compiler wrappers for C, C++ and Fortran, such as Cray's `cc`, `CC` and `ftn`.
pub const WRAPPER_VARIABLES: [&str; 3] = ["HALOSCOPE_MPICC", "HALOSCOPE_MPICXX", "HALOSCOPE_MPIFC"];
const CRAYS_WRAPPERS: [&str; 3] = ["cc", "CC", "ftn"];
/// Of MPI 5's standard interface, which any MPI may have beside its own.
const STANDARD_LIBRARY: &str = "libmpi_abi.so";
const USUAL_WRAPPERS: [&[&str]; 3] =
    [&["mpicc"], &["mpicxx", "mpic++", "mpiCC"], &["mpif90", "mpifort", "mpif77"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    OpenMpi,
    Mpich,
}

impl Flavour {
    pub const ALL: [Flavour; 2] = [Flavour::OpenMpi, Flavour::Mpich];

    /// As in `--mpi`, and in the suffix under which Debian installs several side by side.
    pub fn name(self) -> &'static str {
        match self {
            Flavour::OpenMpi => "openmpi",
            Flavour::Mpich => "mpich",
        }
    }

    pub fn packages(self) -> &'static str {
        match self {
            Flavour::OpenMpi => "openmpi-bin libopenmpi-dev",
            Flavour::Mpich => "mpich libmpich-dev",
        }
    }

    fn of_launcher(launcher: &Path) -> Option<Flavour> {
        let real = launcher.canonicalize().ok()?;
        let name = real.file_name()?.to_string_lossy();
        if name.contains("hydra") {
            Some(Flavour::Mpich)
        } else if name == "orterun" || real.with_file_name("ompi_info").exists() {
            Some(Flavour::OpenMpi)
        } else {
            // Intel MPI's is a script beside Hydra.
            real.with_file_name("mpiexec.hydra").exists().then_some(Flavour::Mpich)
        }
    }

    fn of_library(name: &str) -> Option<Flavour> {
        match name {
            _ if name.starts_with(STANDARD_LIBRARY) => Some(Flavour::Mpich),
            _ if name.starts_with("libmpich") || name == "libmpi.so.12" => Some(Flavour::Mpich),
            // Cray's, such as libmpi_gnu_123.so.12.
            _ if name.starts_with("libmpi_") && name.ends_with(".so.12") => Some(Flavour::Mpich),
            _ if name.starts_with("libmpi.so") => Some(Flavour::OpenMpi),
            _ => None,
        }
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flavour::OpenMpi => "Open MPI",
            Flavour::Mpich => "MPICH",
        })
    }
}

impl FromStr for Flavour {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Flavour> {
        let known =
            Flavour::ALL.into_iter().find(|flavour| flavour.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            anyhow!("`{name}` is not an MPI that Haloscope knows: use openmpi or mpich")
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mpi {
    pub flavour: Flavour,
    launcher: PathBuf,
    /// The site's, in the order of [`WRAPPER_VARIABLES`].
    wrappers: [Option<PathBuf>; 3],
    pub is_crays: bool,
}

impl Mpi {
    /// The MPI asked for, or else the one that `mpiexec` belongs to, if there is one.
    pub fn choose(host: &Host, wanted: Option<Flavour>) -> Result<Option<Mpi>> {
        for (variable, name) in
            WRAPPER_VARIABLES.iter().filter_map(|&v| Some((v, host.variable(v)?)))
        {
            ensure!(
                host.find(name).is_some(),
                "the site's compiler wrapper `{name}` ({variable}) is not on PATH. Load its module."
            );
        }
        let preferred = host.variable(VARIABLE).map(str::parse).transpose().context(VARIABLE)?;
        match wanted.or(preferred) {
            Some(flavour) => Mpi::require(host, flavour).map(Some),
            None => Ok(Mpi::installed(host).next()),
        }
    }

    pub fn require(host: &Host, flavour: Flavour) -> Result<Mpi> {
        Mpi::installed(host).find(|mpi| mpi.flavour == flavour).with_context(|| {
            format!(
                "{flavour}'s launcher, mpiexec, is not on PATH. Install it (`sudo apt install {}`), or load its module.",
                flavour.packages()
            )
        })
    }

    /// The default one first; an MPI can come up twice.
    pub fn installed(host: &Host) -> impl Iterator<Item = Mpi> {
        let names = ["mpiexec", "mpiexec.openmpi", "mpiexec.mpich"].into_iter();
        let usual = names.filter_map(|name| Mpi::with_launcher(host.find(name)?));
        Mpi::of_site(host).into_iter().chain(usual)
    }

    fn of_site(host: &Host) -> Option<Mpi> {
        let is_crays = host.variable("PE_ENV").is_some()
            && host.variable("CRAY_MPICH_DIR").or(host.variable("CRAY_MPICH_VERSION")).is_some();
        let wrapper = |at: usize| {
            host.find(
                host.variable(WRAPPER_VARIABLES[at]).or(is_crays.then_some(CRAYS_WRAPPERS[at]))?,
            )
        };
        let wrappers = [0, 1, 2].map(wrapper);
        wrappers.iter().flatten().next()?;
        let launcher = host.find("mpiexec").unwrap_or_else(|| "mpiexec".into());
        // Wrappers without a launcher of a known kind are Cray's, whose MPI is an MPICH.
        let flavour =
            Flavour::of_launcher(&launcher).filter(|_| !is_crays).unwrap_or(Flavour::Mpich);
        Some(Mpi { flavour, launcher, wrappers, is_crays })
    }

    /// Whether a site's wrappers stand for it, which call their compilers by no name that we know.
    pub fn has_own_wrappers(&self) -> bool {
        self.wrappers.iter().any(Option::is_some)
    }

    /// Cray's MPI has none but Slurm's, unless it has PALS.
    pub fn has_launcher(&self) -> bool {
        self.launcher.is_absolute()
    }

    fn with_launcher(launcher: PathBuf) -> Option<Mpi> {
        Some(Mpi {
            flavour: Flavour::of_launcher(&launcher)?,
            launcher,
            wrappers: Default::default(),
            is_crays: false,
        })
    }

    /// Such as `mpicc`.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let language = USUAL_WRAPPERS.iter().position(|names| names.contains(&name));
        if let Some(wrapper) = language.and_then(|language| self.wrappers[language].clone()) {
            return Some(wrapper);
        }
        // The suffixed name first: Debian lets the plain launcher and wrappers point at different MPIs.
        let names = [format!("{name}.{}", self.flavour.name()), name.to_owned()];
        names.into_iter().map(|name| self.launcher.with_file_name(name)).find(|path| path.exists())
    }

    pub fn launcher(&self) -> Launcher {
        match Flavour::of_launcher(&self.launcher) {
            Some(Flavour::OpenMpi) => Launcher::OpenMpi(self.launcher.clone()),
            Some(Flavour::Mpich) => Launcher::Hydra(self.launcher.clone()),
            None => Launcher::Pals(self.launcher.clone()),
        }
    }

    /// What a wrapper adds to its compiler's command line.
    pub fn flags(&self, wrapper: &str, host: &Host) -> Result<Vec<String>> {
        let Some(wrapper) = self.tool(wrapper) else { return Ok(Vec::new()) };
        let is_crays =
            self.wrappers.contains(&Some(wrapper.clone())) && host.variable("PE_ENV").is_some();
        let question = if is_crays { "--cray-print-opts=all" } else { "-show" };
        let shown = host.command(wrapper).arg(question).output()?.stdout;
        let words = shell_words::split(&String::from_utf8_lossy(&shown))?.into_iter();
        Ok(words
            .filter(|word| ["-I", "-L", "-l", "-Wl,"].iter().any(|flag| word.starts_with(flag)))
            .collect())
    }
}

/// What a program's libraries say about it. A script and a static program have none.
#[derive(Clone, Debug, Default)]
pub struct Linkage {
    pub libraries: Vec<PathBuf>,
    pub mpi: Option<(Flavour, PathBuf)>,
}

impl Linkage {
    pub fn of(program: &Path, host: &Host) -> Result<Linkage> {
        let listing = host.command("/usr/bin/ldd").env("LC_ALL", "C").arg(program).output();
        let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
        let mut linkage = Linkage::default();
        for line in String::from_utf8_lossy(&listing).lines().map(str::trim) {
            // A library that was linked by its path has no other name.
            let (name, place) = line.split_once(" => ").unwrap_or((line, line));
            if place == "not found" {
                bail!(
                    "{} needs the library {name}, which the loader cannot find. Add its folder to LD_LIBRARY_PATH with %env, or build the program again.",
                    host.shorten(program).display()
                );
            }
            let Some((path, _)) = place.rsplit_once(" (").filter(|it| it.0.contains('/')) else {
                continue;
            };
            let path = haloscope_base::files::tidy(&host.path(path));
            linkage.mpi = Flavour::of_library(name).map(|it| (it, path.clone())).or(linkage.mpi);
            linkage.libraries.push(path);
        }
        Ok(linkage)
    }

    /// The MPI that the program was linked with.
    pub fn mpi(&self, host: &Host) -> Result<Option<Mpi>> {
        let Some((flavour, library)) = &self.mpi else { return Ok(None) };
        let beside = library
            .ancestors()
            .nth(2)
            .and_then(|prefix| Mpi::with_launcher(prefix.join("bin/mpiexec")));
        if library.file_name().is_some_and(|it| it.to_string_lossy().starts_with(STANDARD_LIBRARY))
        {
            let mut mpi = beside.or(Mpi::choose(host, None)?);
            mpi.iter_mut()
                .for_each(|it| it.wrappers[0] = it.tool("mpicc_abi").or(it.wrappers[0].take()));
            return Ok(mpi);
        }
        (Mpi::of_site(host).into_iter().chain(beside))
            .find(|mpi| mpi.flavour == *flavour)
            .map_or_else(|| Mpi::require(host, *flavour), Ok)
            .map(Some)
    }
}
