use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use haloscope_allocation::{Allocation, Site, spoken};
use haloscope_job::duration;
use haloscope_report::{Block, Report, Tone, counted};
use haloscope_scheduler::Scheduler;

use crate::magics::Magic;
use crate::session::Session;

/// Get nodes from Slurm or PBS, for every later launch
///
/// Submits one job and waits for it; an interrupt cancels it. Nodes that you already hold and that fit are
/// used again, also after a restart. What is not given here comes from the site profile. On a machine with
/// no scheduler there is nothing to do, so the same notebook runs on a laptop.
#[derive(clap::Parser)]
#[command(name = "alloc")]
pub struct Alloc {
    /// How many nodes
    #[arg(long, short = 'N', value_name = "N", value_parser = value_parser!(u32).range(1..), allow_negative_numbers = true)]
    nodes: Option<u32>,
    /// How many ranks each node is to have room for
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..), allow_negative_numbers = true)]
    ranks_per_node: Option<u32>,
    /// How many GPUs each node is to have
    #[arg(long, value_name = "G", value_parser = value_parser!(u32).range(1..))]
    gpus_per_node: Option<u32>,
    /// For how long, such as `30m`, `2h` or `01:30:00`
    #[arg(long, short, value_name = "T", value_parser = wall_time)]
    time: Option<Duration>,
    /// Give the nodes back when no cell has run for this long
    #[arg(long, value_name = "T", value_parser = wall_time)]
    idle: Option<Duration>,
    /// The site profile, such as `hunter`
    #[arg(long, value_name = "NAME")]
    site: Option<String>,
    /// The queue or partition
    #[arg(long, short, visible_alias = "partition", value_name = "NAME")]
    queue: Option<String>,
    /// The account to charge
    #[arg(long, short = 'A', value_name = "NAME")]
    account: Option<String>,
    /// A course's reservation
    #[arg(long, value_name = "NAME")]
    reservation: Option<String>,
    /// Use the job that the kernel itself runs in
    #[arg(long, conflicts_with_all = ["nodes", "ranks_per_node", "time", "dry_run"])]
    adopt: bool,
    /// Run programs on the kernel's own machine from now on
    #[arg(long, conflicts_with_all = ["adopt", "dry_run"])]
    local: bool,
    /// Show the job script, and submit nothing
    #[arg(long)]
    dry_run: bool,
}

fn wall_time(text: &str) -> Result<Duration> {
    ensure!(
        text.parse::<f64>().is_err(),
        "give a unit, as in {text}m: a bare number is minutes to Slurm and seconds to PBS"
    );
    let time = match Vec::from_iter(text.split(':'))[..] {
        [hours, minutes, seconds] => duration(&format!("{hours}h{minutes}m{seconds}s"))?,
        _ => duration(text)?,
    };
    ensure!(time.as_secs() > 0, "give at least a second");
    Ok(time)
}

impl Magic for Alloc {
    fn run(self, session: &mut Session) -> Result<Report> {
        if self.local {
            session.nodes.is_local = true;
            let held = session
                .nodes
                .held()
                .map(|held| format!(" Job {} is still held; %release gives it back.", held.id()));
            return Ok(here(format!("Programs run on this machine.{}", held.unwrap_or_default())));
        }
        let site = self.over(session.cluster().load_site(self.site.as_deref())?);
        site.check()?;
        let scheduler = site.scheduler_on(&session.host);
        if scheduler.is_none() && !self.dry_run && !self.adopt {
            session.nodes.is_local = true;
            return Ok(here(
                "This machine has neither Slurm nor PBS, so programs run on it.".into(),
            ));
        }
        let scheduler = scheduler.context(
            "this machine has neither Slurm nor PBS. To see another site's script, name it: `%alloc --dry-run --site slurm`.",
        )?;
        match self.dry_run {
            true => dry_run(session, &site, scheduler),
            false => self.allocate(session, &site, scheduler),
        }
    }

    fn completions(_: &mut Session) -> Vec<String> {
        haloscope_allocation::shipped_names().map(String::from).collect()
    }
}

impl Alloc {
    fn over(&self, site: Site) -> Site {
        Site {
            nodes: self.nodes.unwrap_or(site.nodes),
            ranks_per_node: self.ranks_per_node.unwrap_or(site.ranks_per_node),
            gpus_per_node: self.gpus_per_node.or(site.gpus_per_node),
            time: self.time.unwrap_or(site.time),
            idle: self.idle.unwrap_or(site.idle),
            queue: self.queue.clone().or(site.queue),
            account: self.account.clone().or(site.account),
            reservation: self.reservation.clone().or(site.reservation),
            ..site
        }
    }

    fn is_served_by(&self, site: &Site, allocation: &Allocation) -> bool {
        // What the cell leaves open, the nodes that are held may settle.
        let held = allocation.site();
        let size = Site {
            nodes: self.nodes.unwrap_or(held.nodes),
            ranks_per_node: self.ranks_per_node.unwrap_or(held.ranks_per_node),
            ..site.clone()
        };
        allocation.is_adopted() == self.adopt
            && (self.adopt || size.is_served_by(held, allocation.scheduler()))
    }

    fn allocate(&self, session: &mut Session, site: &Site, scheduler: Scheduler) -> Result<Report> {
        if let Some(held) = session.nodes.held()
            && held.living_status(session.cluster().console())?.is_some()
        {
            let works = !held.is_suspect() && held.answers(session.cluster().console());
            if works && self.is_served_by(site, &held) {
                session.nodes.is_local = false;
                return Ok(granted(&held, true));
            }
            ensure!(
                !works || held.is_adopted(),
                "job {} is held, and is not what this asks for. Give it back with %release first.",
                held.id()
            );
            session.jobs.kill();
            held.release(session.cluster().console())?;
        }
        let found =
            session.cluster().find_again(|allocation| self.is_served_by(site, allocation))?;
        let is_reused = found.is_some();
        let allocation = match found {
            Some(found) => found,
            None if self.adopt => session.cluster().adopt(site, scheduler)?,
            None => session.cluster().submit(site, scheduler)?,
        };
        Ok(granted(&*session.cluster().hold(allocation)?, is_reused))
    }
}

fn here(headline: String) -> Report {
    Report::titled(Tone::Plain, headline).field("state", "local")
}

fn with_caveats(report: Report, site: &Site) -> Report {
    let Some(name) = site.site.as_ref().filter(|_| !site.unconfirmed.is_empty()) else {
        return report;
    };
    let blocks = site.unconfirmed.iter().cloned().map(Block::Text).collect();
    report.block(Block::Fold {
        summary: format!("What is unconfirmed in the profile {name}"),
        blocks,
    })
}

fn dry_run(session: &Session, site: &Site, scheduler: Scheduler) -> Result<Report> {
    let script = Allocation::script(site, scheduler, &session.host)?;
    let mut report = Report::titled(Tone::Plain, format!("This job would go to {scheduler}."))
        .block(Block::Code(script.clone()));
    if !site.modules.is_empty() {
        let modules = site.modules.join("`, `");
        report = report.block(Block::Text(format!(
            "The kernel would load `{modules}`, for builds and ranks alike."
        )));
    }
    report
        .blocks
        .extend(site.unconfirmed.iter().map(|doubt| Block::Note(format!("Unconfirmed: {doubt}"))));
    Ok(report.field("state", "dry-run").field("scheduler", scheduler).field("script", script))
}

fn granted(allocation: &Allocation, is_reused: bool) -> Report {
    let (site, left) = (allocation.site(), allocation.time_left());
    let headline = format!(
        "{} job {} {} {} ({}), with room for {} on each{}.",
        allocation.scheduler(),
        allocation.id(),
        if is_reused { "already holds" } else { "holds" },
        counted(site.nodes as usize, "node"),
        allocation.hosts(),
        counted(site.ranks_per_node as usize, "rank"),
        left.map(|left| format!(" and {} left", spoken(left))).unwrap_or_default()
    );
    let ending = match allocation.is_adopted() {
        true => "The kernel runs inside this job, so Haloscope never cancels it.".to_owned(),
        false => format!(
            "%release gives it back; after {} without a cell it goes by itself.",
            spoken(site.idle)
        ),
    };
    let mut report = Report::titled(Tone::Good, headline).block(Block::Note(ending));
    report.blocks.extend(allocation.workspace().map(|path| {
        Block::Text(format!("The workspace is `{}`; `%cd $WORKSPACE` goes there.", path.display()))
    }));
    with_caveats(report, site)
        .field("state", "running")
        .field("scheduler", allocation.scheduler())
        .field("job", allocation.id())
        .field("nodes", site.nodes)
        .field("ranks_per_node", site.ranks_per_node)
        .field("hosts", allocation.hosts())
        .field("seconds_left", left.map(|left| left.as_secs()))
        .field("reused", is_reused)
}
