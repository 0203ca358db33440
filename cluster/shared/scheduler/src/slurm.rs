//! What Slurm's `squeue` says of a job.

use anyhow::{Result, bail, ensure};

use crate::status::{Commands, End, State, Status, read_clock};

/// The name goes last, since it may hold the separator.
const FORMAT: &str = "%T|%r|%L|%P|%N|%D|%C|%j";
/// Parts of the reasons for which a job would wait for ever.
const HOPELESS: [&str; 11] = [
    "PartitionConfig",
    "PartitionTimeLimit",
    "PartitionInactive",
    "BadConstraints",
    "Invalid",
    "NeverSatisfied",
    "NotAllowed",
    "PerJob",
    "QOSMin",
    "ReservationDeleted",
    "requeued held",
];

pub fn status(id: &str, commands: &dyn Commands) -> Result<Status> {
    let reply = commands.run(&["squeue", "-h", "-t", "all", "-j", id, "-o", FORMAT])?;
    let unknown = reply.stderr.contains("Invalid job id");
    ensure!(reply.code == 0 || unknown, "Slurm does not answer: {}", reply.said());
    let Some(line) = reply.stdout.trim().lines().last() else {
        return Ok(Status::only(State::Ended(End::Forgotten)));
    };
    let [state, reason, left, queue, hosts, nodes, cpus, name] =
        Vec::from_iter(line.splitn(8, '|'))[..]
    else {
        bail!("what squeue says of job {id} cannot be read: {line}");
    };
    let is_too_large = || exceeds_partition(queue, nodes.parse().unwrap_or_default(), commands);
    Ok(Status {
        // That is also the reason while too many of the partition's nodes are drained.
        state: match reason {
            "PartitionNodeLimit" if is_too_large()? => State::Stuck(reason.into()),
            _ => read_state(state, reason),
        },
        left: read_clock(left),
        name: name.into(),
        queue: queue.into(),
        hosts: hosts.into(),
        nodes: nodes.parse().unwrap_or_default(),
        cpus: cpus.parse().unwrap_or_default(),
    })
}

fn exceeds_partition(queue: &str, nodes: u32, commands: &dyn Commands) -> Result<bool> {
    // Such as `1-4 16`: the sizes that it allows, and its nodes in any state.
    let listing = commands.run(&["sinfo", "-h", "-p", queue, "-o", "%s %D"])?.stdout;
    let fits = |line: &str| {
        let (sizes, all) = line.trim().split_once(' ')?;
        let (least, most) = sizes.split_once('-').unwrap_or((sizes, sizes));
        Some(
            (least.parse().ok()?..=most.parse().unwrap_or(u32::MAX).min(all.parse().ok()?))
                .contains(&nodes),
        )
    };
    Ok(listing.lines().filter_map(fits).reduce(|a, b| a || b) == Some(false))
}

fn read_state(state: &str, reason: &str) -> State {
    match (state, reason) {
        ("RUNNING" | "RESIZING" | "SIGNALING", _) => State::Running,
        ("PENDING", _) if HOPELESS.iter().any(|part| reason.contains(part)) => {
            State::Stuck(reason.into())
        }
        ("PENDING", "None") => State::Queued(String::new()),
        ("PENDING", _) => State::Queued(reason.into()),
        ("CONFIGURING" | "SUSPENDED" | "STOPPED", _) => State::Queued(state.to_lowercase()),
        ("TIMEOUT", _) | (_, "TimeLimit") => State::Ended(End::TimeLimit),
        ("NODE_FAIL" | "BOOT_FAIL", _) | (_, "NodeDown") => State::Ended(End::NodeFailure),
        ("CANCELLED", _) => State::Ended(End::Cancelled),
        ("COMPLETING", _) => State::Ended(End::Unsaid),
        (_, "None") => State::Ended(End::Other(state.into())),
        _ => State::Ended(End::Other(format!("{state}, {reason}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reasons_that_waiting_cannot_cure_are_hopeless() {
        let is_stuck = |reason| matches!(read_state("PENDING", reason), State::Stuck(_));
        assert!(["PartitionConfig", "QOSMaxWallDurationPerJobLimit"].into_iter().all(is_stuck));
        assert!(!["Resources", "QOSMaxJobsPerUserLimit", "Reservation"].into_iter().any(is_stuck));
    }

    #[test]
    fn a_job_waits_for_drained_nodes_but_not_for_more_than_there_are() {
        let is_stuck = |partition: &'static str| {
            let answer = |line: &str| {
                (
                    0,
                    if line.starts_with("sinfo") {
                        partition
                    } else {
                        "PENDING|PartitionNodeLimit|1:00|p||4|4|a"
                    },
                    "",
                )
            };
            matches!(status("7", &answer).unwrap().state, State::Stuck(_))
        };
        assert_eq!(
            ["1-infinite 8", "1-2 8", "1-infinite 3", "5-8 8"].map(is_stuck),
            [false, true, true, true]
        );
    }

    #[test]
    fn a_controller_that_is_down_says_nothing_of_the_job() {
        let down = |_: &str| (1, "", "slurm_load_jobs error: Unable to contact slurm controller");
        assert!(status("7", &down).unwrap_err().to_string().contains("does not answer"));
        let unknown = |_: &str| (1, "", "slurm_load_jobs error: Invalid job id specified");
        assert_eq!(status("7", &unknown).unwrap().state, State::Ended(End::Forgotten));
    }

    #[test]
    fn fuzz_squeue() {
        let samples = ["RUNNING|None|1-02:03:04|debug|n[1-2]|2|8|a|b\n"];
        haloscope_fuzz::text(&samples, |text| status("7", &crate::batch::tests::Saying(text)));
    }
}
