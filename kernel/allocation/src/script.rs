//! Writes a site's settings as a job script. Whatever the user has named stays text in it.

use std::time::Duration;

use anyhow::{Result, ensure};
use haloscope_scheduler::Scheduler;

use crate::Site;

impl Site {
    /// Whether nodes that were asked for with `other` would do. The time does not count.
    pub fn is_served_by(&self, other: &Site, scheduler: Scheduler) -> bool {
        let way =
            |site: &Site| (site.site.clone(), site.connect, site.interface.clone(), site.ports);
        let job = |site: &Site| {
            write(scheduler, "", &Site { time: other.time, ..site.clone() }, &[]).ok()
        };
        way(self) == way(other) && job(self) == job(other)
    }
}

/// The script of a job that runs `command`.
pub fn write(scheduler: Scheduler, name: &str, site: &Site, command: &[String]) -> Result<String> {
    let (mark, directives) = match scheduler {
        Scheduler::Slurm => ("#SBATCH", for_slurm(name, site)),
        Scheduler::Pbs => ("#PBS", for_pbs(name, site)?),
    };
    let mut script = String::from("#!/bin/bash\n");
    for directive in directives.iter().chain(&site.options) {
        ensure!(
            !directive.contains(char::is_control),
            "{directive:?} has a line break or another control character, so it cannot go in a job script"
        );
        script += &format!("{mark} {directive}\n");
    }
    let words = command.iter().map(|word| format!(" '{}'", word.replace('\'', r"'\''")));
    Ok(format!("{script}\nexec{}\n", String::from_iter(words)))
}

fn for_slurm(name: &str, site: &Site) -> Vec<String> {
    let number = |number: u32| Some(number.to_string());
    let settings = [
        ("job-name", Some(name.to_owned())),
        ("nodes", number(site.nodes)),
        ("ntasks-per-node", number(site.ranks_per_node)),
        ("cpus-per-task", number(site.cpus_per_rank)),
        ("gpus-per-node", site.gpus_per_node.and_then(number)),
        ("mem", site.memory_per_node.clone()),
        ("time", Some(clock(site.time))),
        ("partition", site.queue.clone()),
        ("account", site.account.clone()),
        ("qos", site.qos.clone()),
        ("reservation", site.reservation.clone()),
    ];
    let settings = settings
        .map(|(option, value)| Some(format!("--{option}={}", quoted(&value?, escape_for_slurm))));
    // After a node failure the job would start again, with nobody there to use it.
    let switches = [Some("--no-requeue".into()), site.exclusive.then(|| "--exclusive".into())];
    settings.into_iter().chain(switches).flatten().collect()
}

fn escape_for_slurm(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#)
}

fn for_pbs(name: &str, site: &Site) -> Result<Vec<String>> {
    ensure!(site.qos.is_none(), "PBS has no `qos`; choose a queue in its place");
    let ranks = site.ranks_per_node;
    let cpus = format!("ncpus={}", u64::from(ranks) * u64::from(site.cpus_per_rank));
    let gpus = site.gpus_per_node.map(|gpus| format!(":ngpus={gpus}")).unwrap_or_default();
    let node = site.select.clone().unwrap_or(cpus + &gpus);
    let memory = site.memory_per_node.as_ref().map(|size| format!(":mem={size}"));
    let select = format!("{}:{node}:mpiprocs={ranks}{}", site.nodes, memory.unwrap_or_default());
    let settings = [
        ("-N", Some(name.to_owned())),
        ("-l", Some(format!("select={select}"))),
        ("-l", Some(format!("place=scatter{}", if site.exclusive { ":excl" } else { "" }))),
        ("-l", Some(format!("walltime={}", clock(site.time)))),
        ("-q", site.reservation.as_deref().map(queue_of_reservation).or(site.queue.clone())),
        ("-A", site.account.clone()),
        ("-r", Some("n".into())),
        ("-j", Some("oe".into())),
        // Without this the log would arrive only after the job.
        ("-k", Some("oed".into())),
        ("-S", Some("/bin/bash".into())),
    ];
    let lines = settings
        .map(|(option, value)| Some(format!("{option} {}", quoted(&value?, escape_for_pbs))));
    Ok(lines.into_iter().flatten().collect())
}

/// `pbs_rsub` and `pbs_rstat` say `R7.server`, and its queue is `R7`.
fn queue_of_reservation(name: &str) -> String {
    let number = name.split_once('.').map(|(number, _)| number);
    number.filter(|number| !number.contains('@')).unwrap_or(name).to_owned()
}

/// qsub takes a backslash as an escape only outside quotes.
fn escape_for_pbs(value: &str) -> String {
    value.replace('"', r#""\"""#)
}

/// A value for a directive. Both schedulers split directives at spaces and honour quotes, but
/// differ in what must be escaped between them.
fn quoted(value: &str, escape: fn(&str) -> String) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:=+/@".contains(c);
    match !value.is_empty() && value.chars().all(is_plain) {
        true => value.to_owned(),
        false => format!("\"{}\"", escape(value)),
    }
}

/// `HH:MM:SS`, since a bare number means minutes to Slurm and seconds to PBS.
fn clock(time: Duration) -> String {
    let seconds = time.as_secs().max(1);
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_always_has_hours_minutes_and_seconds() {
        let clocks = [0, 60, 3599, 400_000].map(|seconds| clock(Duration::from_secs(seconds)));
        assert_eq!(clocks, ["00:00:01", "00:01:00", "00:59:59", "111:06:40"]);
    }

    #[test]
    fn a_shell_takes_the_scripts_words_as_text() {
        let word = "it's $(echo run) `echo run`\n\"; echo run #";
        let site = Site { account: Some("$(echo run) \"".into()), ..Site::default() };
        for scheduler in [Scheduler::Slurm, Scheduler::Pbs] {
            let command = ["printf", "%s", word].map(String::from);
            let script = write(scheduler, "lab", &site, &command).unwrap();
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), word);
        }
    }

    #[test]
    fn a_line_break_cannot_end_a_directive() {
        let site = Site { queue: Some("a\nrm x".into()), ..Site::default() };
        let error = write(Scheduler::Slurm, "lab", &site, &[]).unwrap_err();
        assert!(error.to_string().contains("line break"));
    }

    #[test]
    fn a_reservation_is_named_by_its_id_or_its_queue() {
        let queues = ["R7.login.site", "R7", "R7@login.site"].map(queue_of_reservation);
        assert_eq!(queues, ["R7", "R7", "R7@login.site"]);
    }

    #[test]
    fn a_quote_cannot_start_another_option() {
        let site = Site { account: Some(r#"a" -V"#.into()), ..Site::default() };
        assert!(for_pbs("lab", &site).unwrap().contains(&r#"-A "a"\"" -V""#.into()));
    }
}
