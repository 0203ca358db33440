//! A batch job, in terms that Slurm and PBS share.

use std::fmt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::status::{Commands, Status};
use crate::{pbs, slurm};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Slurm,
    Pbs,
}

impl Scheduler {
    /// The variable that names the job which a process runs in.
    pub fn job_variable(self) -> &'static str {
        match self {
            Scheduler::Slurm => "SLURM_JOB_ID",
            Scheduler::Pbs => "PBS_JOBID",
        }
    }

    /// Returns the job's id.
    pub fn submit(self, script: &Path, log: &Path, commands: &dyn Commands) -> Result<String> {
        let (script, log) = (script.to_string_lossy(), log.to_string_lossy());
        let reply = match self {
            Scheduler::Slurm => {
                let output = format!("--output={}", log.replace('%', "%%"));
                commands.run(&["sbatch", "--parsable", &output, &script])?
            }
            // Without -f, a process stays behind to serve the next qsub.
            Scheduler::Pbs => commands.run(&["qsub", "-f", "-o", &log, &script])?,
        };
        let silences = ["cannot connect to server", "Unable to contact", "Socket timed out"];
        let is_silent =
            reply.code != 0 && silences.iter().any(|words| reply.stderr.contains(words));
        ensure!(!is_silent, "{self} does not answer: {}", reply.said());
        // A site's wrapper may print a banner first, and Slurm adds the cluster's name.
        let last = reply.stdout.trim().lines().last().and_then(|line| line.split(';').next());
        let is_id = |id: &&str| id.starts_with(|c: char| c.is_ascii_digit()) && !id.contains(' ');
        let id = last.filter(is_id).filter(|_| reply.code == 0);
        id.map(str::to_owned).ok_or_else(|| anyhow!("{self} refused the job: {}", reply.said()))
    }

    pub fn status(self, id: &str, commands: &dyn Commands) -> Result<Status> {
        match self {
            Scheduler::Slurm => slurm::status(id, commands),
            Scheduler::Pbs => pbs::status(id, commands),
        }
    }

    /// The job's place among those that wait in its queue, from 1, where the scheduler shows it.
    pub fn place(self, id: &str, queue: &str, commands: &dyn Commands) -> Option<usize> {
        let words = match self {
            Scheduler::Slurm => {
                &["squeue", "-h", "-t", "PD", "-p", queue, "-S", "-p,i", "-o", "%i"][..]
            }
            Scheduler::Pbs => &["qselect", "-s", "Q", "-q", queue],
        };
        let number = |id: &str| id.trim().split('.').next().map(str::to_owned);
        let listing = commands.run(words).ok()?.stdout;
        Some(listing.lines().position(|line| number(line) == number(id))? + 1)
    }

    /// A job that has already ended counts as cancelled.
    pub fn cancel(self, id: &str, commands: &dyn Commands) -> Result<()> {
        let (command, done) = match self {
            Scheduler::Slurm => ("scancel", ["Invalid job id", "already complet"]),
            Scheduler::Pbs => ("qdel", ["Unknown Job Id", "has finished"]),
        };
        let reply = commands.run(&[command, id])?;
        let is_done = reply.code == 0 || done.iter().any(|words| reply.stderr.contains(words));
        ensure!(is_done, "{self} did not cancel job {id}: {}", reply.said());
        Ok(())
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Scheduler::Slurm => "Slurm",
            Scheduler::Pbs => "PBS",
        })
    }
}

/// What comes after "the job".
#[cfg(test)]
pub(crate) mod tests {
    use std::time::Duration;

    use super::*;
    use crate::status::{Reply, read_clock};

    /// Says the same to every command.
    pub struct Saying<'a>(pub &'a str);

    impl Commands for Saying<'_> {
        fn run(&self, _: &[&str]) -> Result<Reply> {
            Ok(Reply { code: 0, stdout: self.0.into(), stderr: String::new() })
        }
    }

    /// Replies to each command line as the function says.
    impl<F: Fn(&str) -> (i32, &'static str, &'static str)> Commands for F {
        fn run(&self, words: &[&str]) -> Result<Reply> {
            let (code, stdout, stderr) = self(&words.join(" "));
            Ok(Reply { code, stdout: stdout.into(), stderr: stderr.into() })
        }
    }

    #[test]
    fn a_clock_may_have_from_one_to_four_parts() {
        assert_eq!(read_clock("59"), Some(Duration::from_secs(59)));
        assert_eq!(read_clock("111:06:40"), Some(Duration::from_secs(400_000)));
        assert_eq!(read_clock("1-02:00:00"), Some(Duration::from_secs(26 * 3600)));
        assert_eq!(read_clock("UNLIMITED"), None);
    }

    #[test]
    fn the_id_is_found_behind_a_banner() {
        let submit =
            |reply| Scheduler::Slurm.submit("a".as_ref(), "b".as_ref(), &move |_: &str| reply);
        assert_eq!(submit((0, "Welcome\n42;west\n", "")).unwrap(), "42");
        let error = submit((1, "", "invalid partition")).unwrap_err();
        assert_eq!(error.to_string(), "Slurm refused the job: invalid partition");
        let error = submit((1, "", "Unable to contact slurm controller")).unwrap_err();
        assert!(error.to_string().starts_with("Slurm does not answer"));
    }
}
