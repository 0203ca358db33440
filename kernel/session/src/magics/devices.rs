use anyhow::Result;
use haloscope_base::Device;
use haloscope_job::Job;
use haloscope_report::{Block, Entry, Report, Table, Tone, counted};
use serde_json::{Value, json};

use super::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show the GPUs, and which rank uses which
#[derive(clap::Parser)]
#[command(name = "devices")]
pub struct Devices {}

const HEADER: [&str; 8] =
    ["rank", "host", "device", "name", "architecture", "wavefront", "compute units", "memory"];

impl Magic for Devices {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        if let Some(job) = session.jobs.current() {
            job.catch_up()?;
            if job.ranks.iter().any(|rank| !rank.devices.is_empty()) {
                return Ok(in_use(job));
            }
        }
        let host = haloscope_host::hostname()?;
        let devices = haloscope_toolchain::devices(&session.host)?;
        let mut table = Table::new(HEADER[1..].iter().copied());
        devices.iter().for_each(|device| table.row(describe(&host, device)));
        Ok(Report::titled(
            Tone::Plain,
            format!("This machine offers {}.", counted(devices.len(), "GPU")),
        )
        .block(table)
        .block(Block::Note("Once a job has used a GPU, this shows the device of each rank.".into()))
        .field(
            "devices",
            devices.iter().map(|device| fields(None, &host, device)).collect::<Value>(),
        ))
    }
}

fn in_use(job: &Job) -> Report {
    let mut table = Table::new(HEADER);
    let mut devices = Vec::new();
    for (rank, state) in (0u32..).zip(&job.ranks) {
        let host = state.host.as_deref().unwrap_or_default();
        if state.devices.is_empty() {
            table.row([rank.to_string(), host.to_owned(), "none used".to_owned()]);
        }
        for device in &state.devices {
            table.row([rank.to_string().into()].into_iter().chain(describe(host, device)));
            devices.push(fields(Some(rank), host, device));
        }
    }
    Report::default().block(table).field("devices", devices)
}

fn describe(host: &str, device: &Device) -> [Entry; 7] {
    [
        host.into(),
        format!("{} of {}", device.index, device.count).into(),
        device.title().into(),
        Entry::code(&device.arch),
        device.wavefront.to_string().into(),
        match device.compute_units {
            0 => "unknown".into(),
            units => units.to_string().into(),
        },
        format!("{} GiB", device.memory_bytes >> 30).into(),
    ]
}

fn fields(rank: Option<u32>, host: &str, device: &Device) -> Value {
    json!({
        "rank": rank, "host": host, "device": device.index, "name": device.name, "arch": device.arch,
        "wavefront": device.wavefront, "virtual": device.is_virtual,
    })
}
