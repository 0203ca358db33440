//! Breakpoints in code that the device may not have been given yet.
//!
//! Until then the debugger knows only the host's lines, and moves a kernel's on to the next of those.
//! It corrects that when the kernel is loaded, which never happens if the architecture is wrong.

use haloscope_base::maps::mappings;
use haloscope_base::{Language, Location, Rank};
use haloscope_inspection::{Breakpoint, Placement, Reason, Site};
use serde_json::Value;

use crate::breakpoints::Number;
use crate::command::language_option;
use crate::error::unless_refused;
use crate::fortran::spelled;
use crate::inferior::Phase;
use crate::mi::{Field, quote};
use crate::plant::Spot;
use crate::{Debugger, Result};

/// Before it is placed on the device, code has addresses from 0.
const LOWEST_ON_DEVICE: u64 = 1 << 32;
/// An expression with none of these follows no pointer.
const FOLLOWING: [&str; 4] = ["[", "(", "*", "->"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Host,
    Device,
    /// In the host function that a compiler writes in place of a GPU function.
    Proxy,
    /// In a function that begins after the line that was asked for.
    Astray,
}

impl Debugger {
    pub(crate) fn insert_alone(
        &mut self,
        breakpoint: &Breakpoint,
        rank: Rank,
        place: &str,
    ) -> Result<Vec<Placement>> {
        let pending = if self.may_be_loaded_later(rank, &breakpoint.site)? { "-f" } else { "" };
        let place = format!("{pending} {place}");
        let mut number = self.insert_for(breakpoint.id, rank.into(), &place)?;
        let (mut standings, mut placements) = (Vec::new(), Vec::new());
        for spot in self.spots(number)?.into_iter().filter(|spot| spot.address != 0) {
            let standing = self.standing(rank, &spot, &breakpoint.site)?;
            standings.push(standing);
            placements.push(as_asked(spot.placement, standing, &breakpoint.site));
        }
        let is_on_host = standings.contains(&Standing::Host);
        if let Some(condition) = &breakpoint.condition {
            let source =
                placements.iter().find_map(|it| Some((it.location.as_ref()?, &it.function)));
            let (language, function) = source
                .map_or((Language::Cpp, ""), |(at, name)| (Language::of_file(&at.file), name));
            self.remove(breakpoint.id)?;
            let place = format!("{} {place}", language_option(language));
            number = self.insert_for(breakpoint.id, rank.into(), &place)?;
            let condition = spelled(condition, language, function);
            if is_on_host || standings.contains(&Standing::Device) {
                self.set_condition(rank, number, &condition)?;
                // gdb would take device memory for zeros. It has at least checked the names.
                if is_on_host && FOLLOWING.iter().any(|it| condition.contains(it)) {
                    self.gdb.run(&format!("-break-condition {number}"))?;
                    let entry = self.breakpoints.entries.entry(number);
                    entry.and_modify(|it| it.condition.clone_from(&breakpoint.condition));
                }
            } else {
                self.gdb
                    .run(&format!("-break-condition --force {number} {}", quote(&condition)))?;
            }
        }
        if let Some(entry) = self.breakpoints.entries.get_mut(&number).filter(|_| !is_on_host) {
            entry.on_device.insert(rank, Vec::new());
        }
        placements.dedup();
        Ok(placements)
    }

    /// The host has no trace of a GPU function that is inline, nor of a header with only such.
    fn may_be_loaded_later(&mut self, rank: Rank, site: &Site) -> Result<bool> {
        let Site::Line { file, .. } = site else { return Ok(true) };
        let folder = std::path::PathBuf::from(format!("/proc/{}/cwd", self.inferior(rank)?.pid));
        Ok(Language::of_file(file) == Language::Cpp && folder.join(file).exists())
    }

    fn standing(&mut self, rank: Rank, spot: &Spot, site: &Site) -> Result<Standing> {
        if !self.is_host_code(rank, spot.address)? {
            return Ok(Standing::Device);
        }
        // cuda-gdb knows a kernel's proxy, and disables the breakpoint there.
        if spot.enabled == Some(false) || spot.is_twin && spot.placement.location.is_some() {
            return Ok(Standing::Proxy);
        }
        let Some(found) = &spot.placement.location else { return Ok(Standing::Host) };
        let asked = match site {
            Site::Line { line, .. } => Some(*line),
            _ => None,
        };
        if asked == Some(found.line) || Language::of_file(&found.file) != Language::Cpp {
            return Ok(Standing::Host);
        }
        let command = format!("-data-disassemble -a {:#x} -- 4", spot.address);
        let listing = unless_refused(self.gdb.run(&command))?.unwrap_or_default();
        let lines = listing["asm_insns"].items();
        Ok(match lines.first().and_then(|first| first["line"].number::<u32>()) {
            Some(first) if asked.is_some_and(|asked| asked < first) => Standing::Astray,
            _ if only_exits(lines) => Standing::Proxy,
            _ => Standing::Host,
        })
    }

    fn is_host_code(&mut self, rank: Rank, address: u64) -> Result<bool> {
        let all = mappings(self.inferior(rank)?.pid);
        Ok(all.iter().any(|it| it.range.contains(&address) && it.access.contains('x')))
    }

    /// A kernel's condition is first understood when the kernel is loaded. The debugger would
    /// then drop a wrong one's breakpoint without a word.
    pub(crate) fn check_condition(&mut self, changed: &Value) -> Result<()> {
        let number: Number = changed["number"].number().unwrap_or_default();
        let entry = self.breakpoints.entries.get(&number).filter(|entry| !entry.was_refused);
        let Some((id, rank)) = entry.and_then(|it| Some((it.id, *it.on_device.keys().next()?)))
        else {
            return Ok(());
        };
        for spot in changed["locations"].items() {
            let address = spot["addr"].address().unwrap_or_default();
            if spot["enabled"].text().starts_with('N')
                && address >= LOWEST_ON_DEVICE
                && !self.is_host_code(rank, address)?
                && self.inferior(rank)?.phase == Phase::Running
            {
                self.breakpoints.entries.entry(number).and_modify(|it| it.was_refused = true);
                let (condition, function) = (changed["cond"].text(), spot["func"].text());
                self.breakpoints.remarks.push(format!(
                    "Number {id} has no effect: its condition `{condition}` does not fit in \
                     `{function}`."
                ));
                return self.halt(rank, Reason::Paused.into());
            }
        }
        Ok(())
    }
}

/// nvcc's proxy for a `__device__` function.
fn only_exits(lines: &[Value]) -> bool {
    let instructions = lines.iter().flat_map(|line| line["line_asm_insn"].items());
    let mut mentioned = instructions.filter_map(|it| Some(it["inst"].text().split_once('<')?.1));
    mentioned.next() == Some("exit@plt>") && mentioned.next().is_none()
}

/// Where the breakpoint will be, once its kernel is loaded.
fn as_asked(found: Placement, standing: Standing, site: &Site) -> Placement {
    let (Standing::Proxy | Standing::Astray, Site::Line { line, .. }) = (standing, site) else {
        return found;
    };
    let function = found.function.replace(haloscope_inspection::LAUNCH_STUB, "");
    Placement {
        function: if standing == Standing::Proxy { function } else { String::new() },
        location: found.location.map(|place| Location { line: *line, ..place }),
    }
}
