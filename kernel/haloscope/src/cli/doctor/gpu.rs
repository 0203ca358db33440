//! `doctor --gpu`: builds and runs a small program on the usual GPU, through the magics themselves.

use anyhow::{Context, Result, ensure};
use haloscope_toolchain::{Choice, Gpu};
use serde_json::{Value, json};

use super::trial::{LAUNCH, Outcome, Step, Test};
use crate::cli::terminal::say;

pub const PROBE: &str = include_str!("probe.hip");
const SQUARES: [u32; 8] = [0, 1, 4, 9, 16, 25, 36, 49];

/// The others need so many of the first.
pub const NEEDED: usize = 2;
pub const STEPS: [(&str, Step); 7] = [
    ("Build", Test::build),
    ("Right result", Test::right_result),
    ("Failed launch", Test::failed_launch),
    ("Wrong architecture", Test::wrong_architecture),
    ("Out of bounds", Test::out_of_bounds),
    ("Kernel breakpoint", Test::kernel_breakpoint),
    ("Device memory", Test::device_memory),
];

/// Whether no step failed.
pub fn run() -> Result<bool> {
    let mut test = Test::new(None, &[("probe.hip", PROBE)])?;
    test.settle_in()?;
    let Choice { gpu, note } = Choice::usual(&test.session.host)?;
    say(&format!("Testing with `--gpu {}`. HALOSCOPE_GPU chooses another kind.", gpu.name()));
    note.inspect(|note| say(note));
    test.gpu = gpu;
    test.take_all(&STEPS, NEEDED)
}

fn line(marker: &str) -> usize {
    super::trial::line(PROBE, marker)
}

impl Test {
    fn lacking_debugger(&self) -> Option<Outcome> {
        let name = self.gpu.debugger();
        let is_missing = self.gpu.tool(name, &self.session.host).is_none();
        is_missing.then(|| Outcome::Skipped(format!("`{name}` is not on PATH")))
    }

    fn build(&mut self) -> Result<Outcome> {
        self.cell("%build probe.hip")?;
        Ok(Outcome::Passed("a HIP source, with debug information".into()))
    }

    fn right_result(&mut self) -> Result<Outcome> {
        let report = self.cell(&format!("%run {LAUNCH} probe"))?;
        let sum = format!("sum {}\n", SQUARES.iter().sum::<u32>());
        ensure!(
            self.printed.borrow().contains(&sum) && report["findings"] == json!([]),
            "the kernel's result is wrong or missing. The findings are {}",
            report["findings"]
        );
        let device =
            self.session.job()?.ranks[0].devices.first().context("no device was reported")?;
        self.arch.clone_from(&device.arch);
        Ok(Outcome::Passed(format!("on {} ({})", device.title(), device.arch)))
    }

    fn failed_launch(&mut self) -> Result<Outcome> {
        let finding =
            self.finding(&format!("%run {LAUNCH} probe big-block"), "gpu.launch-failed")?;
        ensure!(finding["line"] == line("the launch"), "it has the wrong line: {finding}");
        Ok(Outcome::Passed("an ignored error is reported, with its line".into()))
    }

    fn wrong_architecture(&mut self) -> Result<Outcome> {
        let other = haloscope_toolchain::other_arch(&self.arch);
        let cell = format!("%build probe.hip --arch {other} -o other\n%run {LAUNCH} other");
        self.finding(&cell, "gpu.wrong-arch")?;
        Ok(Outcome::Passed(format!("code for {other} is reported")))
    }

    fn out_of_bounds(&mut self) -> Result<Outcome> {
        let has_sanitizer = self.gpu.tool("compute-sanitizer", &self.session.host).is_some();
        match self.gpu {
            Gpu::Amd => {
                return Ok(Outcome::Skipped("Haloscope has no checker for AMD's devices".into()));
            }
            Gpu::Nvidia if !has_sanitizer => {
                return Ok(Outcome::Skipped("`compute-sanitizer` is not on PATH".into()));
            }
            _ => {}
        }
        let cell = format!("%run {LAUNCH} --sanitize memcheck probe overrun");
        let finding = self.finding(&cell, "gpu.out-of-bounds")?;
        let is_right =
            finding["line"] == line("in the kernel") && finding["block"] == json!([1, 0, 0]);
        ensure!(is_right, "it has the wrong line or block: {finding}");
        Ok(Outcome::Passed("reported, with its line and block".into()))
    }

    fn kernel_breakpoint(&mut self) -> Result<Outcome> {
        if let Some(skipped) = self.lacking_debugger() {
            return Ok(skipped);
        }
        let place = line("in the kernel");
        let report = self.cell(&format!(
            "%debug {LAUNCH} probe\n%break probe.hip:{place} if i == 6\n%continue"
        ))?;
        let stop = &report["stops"][0];
        ensure!(stop["gpu"]["block"] == 1, "the stop is not in block 1: {stop}");
        let report = self.cell("%print i")?;
        ensure!(report["values"]["0"] == "6", "the thread's `i` should be 6: {report}");
        Ok(Outcome::Passed(format!("{} stopped in the thread asked for", self.gpu.debugger())))
    }

    fn device_memory(&mut self) -> Result<Outcome> {
        if let Some(skipped) = self.lacking_debugger() {
            return Ok(skipped);
        }
        let (place, count) = (line("after the kernel"), SQUARES.len());
        let report = self.cell(&format!(
            "%debug {LAUNCH} probe\n%break probe.hip:{place}\n%continue\n%grid --cells {count}\n%view values"
        ))?;
        let values = report["values"].as_array().into_iter().flatten().map(Value::as_f64);
        let is_right = values.eq(SQUARES.map(|square| Some(square.into())));
        ensure!(is_right, "%view should show {SQUARES:?}, not {}", report["values"]);
        Ok(Outcome::Passed("%view shows what the kernel wrote".into()))
    }
}
