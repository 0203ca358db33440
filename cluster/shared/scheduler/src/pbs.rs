//! What PBS's `qstat` says of a job.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::status::{Commands, End, State, Status, read_clock};

/// A job's attributes, named as in the text form: `Resource_List.walltime`.
type Attributes = BTreeMap<String, String>;

/// A job's use of time is sampled at most this far apart, unless the site has changed that.
const LONGEST_SAMPLE: Duration = Duration::from_secs(120);

pub fn status(id: &str, commands: &dyn Commands) -> Result<Status> {
    let attributes = match ask(&["qstat", "-f"], id, commands)? {
        None => ask(&["qstat", "-x", "-f"], id, commands).ok().flatten(),
        found => found,
    };
    Ok(attributes.map_or(Status::only(State::Ended(End::Forgotten)), |job| read_status(&job)))
}

/// Nothing, if the job is not among those that `qstat` covers.
fn ask(qstat: &[&str], id: &str, commands: &dyn Commands) -> Result<Option<Attributes>> {
    const ABSENT: [&str; 3] = ["Unknown Job Id", "Job has finished", "maintain job history"];
    let reply = commands.run(&[qstat, &["-F", "json", id]].concat())?;
    if ABSENT.iter().any(|words| reply.stderr.contains(words)) {
        return Ok(None);
    }
    if let Some(job) = from_json(&reply.stdout) {
        return Ok(Some(job));
    }
    if reply.code != 0 && !reply.stderr.contains("option") {
        bail!("PBS does not answer: {}", reply.said());
    }
    // Several releases write invalid JSON, and old ones none.
    let reply = commands.run(&[qstat, &[id]].concat())?;
    from_text(&reply.stdout).map(Some).with_context(|| {
        format!("what qstat says of job {id} cannot be read, as JSON or as text: {}", reply.said())
    })
}

fn from_json(text: &str) -> Option<Attributes> {
    let listing: Value = serde_json::from_str(text).ok()?;
    let job = listing.get("Jobs")?.as_object()?.values().next()?.as_object()?;
    // PBS guesses types from the text, so any value may come as a number.
    let plain = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let attributes = job.iter().flat_map(|(name, value)| match value.as_object() {
        Some(group) => group.iter().map(|(part, v)| (format!("{name}.{part}"), plain(v))).collect(),
        None => vec![(name.clone(), plain(value))],
    });
    whole(attributes.collect())
}

fn from_text(text: &str) -> Option<Attributes> {
    let unwrapped = text.replace("\n\t", "");
    let pairs = unwrapped.lines().filter_map(|line| line.trim().split_once(" = "));
    whole(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}

fn whole(job: Attributes) -> Option<Attributes> {
    job.contains_key("job_state").then_some(job)
}

fn read_status(job: &Attributes) -> Status {
    let get = |name: &str| job.get(name).map_or("", String::as_str);
    let comment = get("comment");
    let hopeless = ["Can Never Run", "too many failed attempts"];
    let state = match get("job_state") {
        "R" | "B" => State::Running,
        "E" | "F" | "X" => State::Ended(read_end(get("Exit_status"), get("job_state"), comment)),
        _ if hopeless.iter().any(|words| comment.contains(words)) => State::Stuck(comment.into()),
        "H" if comment.is_empty() => State::Queued("held".into()),
        "S" | "U" => State::Queued("suspended".into()),
        _ => State::Queued(comment.into()),
    };
    let sampled = read_clock(get("resources_used.walltime")).unwrap_or_default();
    let since_start = read_date(get("stime")).and_then(|start| start.elapsed().ok());
    // Bounded, since clocks differ and a suspended job uses no time.
    let used = since_start.unwrap_or_default().clamp(sampled, sampled + LONGEST_SAMPLE);
    let mut hosts: Vec<_> = get("exec_host").split('+').flat_map(|c| c.split('/').next()).collect();
    hosts.dedup();
    Status {
        state,
        left: read_clock(get("Resource_List.walltime")).map(|limit| limit.saturating_sub(used)),
        name: get("Job_Name").into(),
        queue: get("queue").into(),
        nodes: hosts.len() as u32,
        hosts: hosts.join(","),
        cpus: get("Resource_List.ncpus").parse().unwrap_or_default(),
    }
}

/// Reads `Fri Dec  4 16:01:53 2026` as UTC.
fn read_date(text: &str) -> Option<SystemTime> {
    let [_, month, day, time, year] = Vec::from_iter(text.split_whitespace())[..] else {
        return None;
    };
    let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month)? / 3 + 1;
    humantime::parse_rfc3339(&format!("{year}-{month:02}-{day:0>2}T{time}Z")).ok()
}

fn read_end(exit_status: &str, state: &str, comment: &str) -> End {
    match exit_status.parse::<i32>() {
        Ok(-29) => End::TimeLimit,
        Ok(-14 | -20) => End::NodeFailure,
        Ok(-26 | -27) => End::Other("over its memory limit".into()),
        Ok(271) => End::Cancelled,
        _ if comment.contains("terminated") => End::Cancelled,
        Ok(status) => End::Other(format!("exit status {status}")),
        Err(_) if state == "E" => End::Unsaid,
        // It never ran.
        Err(_) => End::Cancelled,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = r#"{"Jobs": {"1.s": {"Job_Name": 5, "job_state": "R", "queue": "workq",
        "exec_host": "a/0*2+a/1*2+b/0*2", "Resource_List": {"ncpus": 6, "walltime": "00:20:00"},
        "resources_used": {"walltime": "00:01:02"}}}}"#;
    const TEXT: &str = "Job Id: 1.s\n    Job_Name = 5\n    job_state = R\n    queue = workq\n    \
        exec_host = a/0*2+a/1*2+\n\tb/0*2\n    Resource_List.ncpus = 6\n    \
        Resource_List.walltime = 00:20:00\n    resources_used.walltime = 00:01:02\n";

    #[test]
    fn broken_json_gives_the_same_status_by_way_of_text() {
        let sound = status("1.s", &|_: &str| (0, JSON, "")).unwrap();
        assert_eq!((&*sound.hosts, sound.left), ("a,b", Some(Duration::from_secs(1138))));
        for json in [r#"{"Jobs": {"1.s": {"v": 005}}}"#, r#"{"a": "\,"}"#, "{}", ""] {
            let broken = |line: &str| (0, if line.contains("json") { json } else { TEXT }, "");
            assert_eq!(status("1.s", &broken).unwrap(), sound);
        }
    }

    #[test]
    fn the_start_corrects_a_stale_sample_within_bounds() {
        let date = read_date("Fri Dec  4 16:01:53 2026").unwrap();
        assert_eq!(date, SystemTime::UNIX_EPOCH + Duration::from_secs(1_796_400_113));
        let left = |start: &str| {
            let job = from_text(&format!("{TEXT}    stime = {start}\n")).unwrap();
            read_status(&job).left.unwrap().as_secs()
        };
        assert_eq!(left("Sat Jan  1 00:00:00 2000"), 1138 - 120);
        assert_eq!((left("Tue Jan  1 00:00:00 2999"), left("soon")), (1138, 1138));
    }

    #[test]
    fn a_finished_job_is_looked_up_in_the_history() {
        let finished = |line: &str| match line.contains("-x") {
            true => (0, r#"{"Jobs": {"1.s": {"job_state": "F", "Exit_status": -29}}}"#, ""),
            false => (35, "", "qstat: 1.s Job has finished, use -x or -H"),
        };
        assert_eq!(status("1.s", &finished).unwrap().state, State::Ended(End::TimeLimit));
    }

    #[test]
    fn a_server_that_is_down_says_nothing_of_the_job() {
        let down = |_: &str| (255, r#"{"pbs_server": "s"}"#, "qstat: cannot connect to server s");
        assert!(status("1.s", &down).unwrap_err().to_string().contains("does not answer"));
    }

    #[test]
    fn fuzz_qstat() {
        let samples = [JSON, TEXT];
        haloscope_fuzz::text(&samples, |text| status("1.s", &crate::batch::tests::Saying(text)));
    }
}
