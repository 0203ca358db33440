//! The transcript's file, and what goes into it when.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::moment::Tick;
use haloscope_trail::dial::Count;
use haloscope_trail::site::{Kind as SiteKind, Site};
use haloscope_trail::transcript::{EVENTS, Event, Kind, Loaded, MODULES, Orders, VARIABLE};

use super::beats::Beats;
use super::reductions::Reductions;
use super::{IS_SAMPLING, IS_WHOLE, is_whole, own_caller, wants_copies};
use crate::{lines, modules};

const BUFFERED: usize = 1 << 14;
const MOST_RESULTS: u64 = 1 << 20;
/// A rank that is ended loses no more than these last cycles.
const FLUSH_EVERY: u64 = 1 << 22;

pub struct Writer {
    pub orders: Orders,
    pub beats: Beats,
    pub reductions: Reductions,
    pub launch: u64,
    /// `None` once a write has failed. What is in it until then holds.
    file: Option<File>,
    modules: File,
    sites: Vec<&'static [Site]>,
    buffer: Vec<Event>,
    flushed: u64,
    transcribed: u64,
    results: u64,
    thread: Tick,
    caller: u64,
}

pub fn cycles() -> u64 {
    // SAFETY: it only reads the counter.
    unsafe { std::arch::x86_64::_rdtsc() }
}

impl Writer {
    pub fn open() -> Option<Writer> {
        let orders: Orders = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
        let path = orders.folder.join(haloscope_runtime::rank()?.to_string());
        let [file, modules] =
            [EVENTS, MODULES].map(|it| File::create_new(path.with_extension(it)).ok());
        let (beats, launch, sites, buffer, flushed, transcribed, results, thread, caller) =
            Default::default();
        let (reductions, modules) = (Reductions::read(orders.reductions.as_deref()), modules?);
        Some(Writer {
            orders,
            beats,
            reductions,
            launch,
            file,
            modules,
            sites,
            buffer,
            flushed,
            transcribed,
            results,
            thread,
            caller,
        })
    }

    pub fn learn(&mut self, sites: &'static [Site]) -> Option<()> {
        let pc = sites.iter().map(Site::pc).min()?;
        let first = haloscope_runtime::locate(&[pc as usize + 1]).pop()?;
        let shift = pc - first.offset;
        let beat = self.orders.beat.as_ref().filter(|it| it.module == first.module);
        self.beats.chosen = self.beats.chosen.or(beat.map(|it| it.offset + shift));
        self.reductions.shift(shift);
        self.sites.push(sites);
        writeln!(self.modules, "{}", serde_json::to_string(&Loaded { first, pc }).ok()?).ok()?;
        self.set_whole(is_whole() || self.sites.len() == 1 && self.orders.whole.contains(&0));
        Some(())
    }

    pub fn set_whole(&mut self, is_on: bool) {
        if IS_WHOLE.swap(is_on, Relaxed) != is_on {
            self.catch_up();
            self.push(Event::new(if is_on { Kind::Begin } else { Kind::End }, 0, 0, [0; 3]));
        }
        let copies = self.sites.iter().copied().flatten().filter(|it| it.kind == SiteKind::Copy);
        copies.filter(|it| wants_copies(it)).for_each(crate::shortcuts::forget);
        modules::divert_uses(is_on);
        modules::divert_stores(is_on || IS_SAMPLING.load(Relaxed));
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        self.buffer.push(event);
        if self.buffer.len() == BUFFERED {
            self.flush();
        }
    }

    #[inline]
    pub fn transcribe(&mut self, event: Event) {
        if is_whole() {
            self.push(event);
            self.transcribed += 1;
            if self.transcribed >= self.orders.most_events {
                self.set_whole(false);
            }
        }
    }

    pub fn result(&mut self, kind: Kind, flags: u8, pc: u64, [address, bits]: [u64; 2]) {
        self.results += 1;
        if self.results <= MOST_RESULTS {
            self.catch_up();
            let (kind, lines) = (
                if self.results == MOST_RESULTS { Kind::Full } else { kind },
                self.follow_thread(),
            );
            self.push(Event::new(kind, flags, pc, [address, bits, lines]));
        }
    }

    /// `origin` has computed it.
    pub fn output(&mut self, flags: u8, [pc, origin]: [u64; 2], value: [u64; 2]) {
        if self.has_room_for_results() && std::mem::replace(&mut self.caller, origin) != origin {
            self.push(Event::new(Kind::Caller, 0, origin, [0; 3]));
        }
        self.result(Kind::Output, flags, pc, value);
    }

    pub fn has_room_for_results(&self) -> bool {
        self.results < MOST_RESULTS
    }

    /// Returns how many lines the calling thread has begun.
    #[inline]
    pub fn follow_thread(&mut self) -> u64 {
        let (thread, lines) = match lines::tick() {
            Tick { lines: 0, .. } => (Tick { thread: Count::own() as u64, ..Tick::default() }, 0),
            Tick { region: 0, lines, .. } => (Tick::default(), lines),
            tick => (Tick { own_lines: 0, ..tick }, tick.own_lines),
        };
        if std::mem::replace(&mut self.thread, thread) != thread {
            self.push(Event::new(
                Kind::Thread,
                0,
                thread.lines,
                [thread.region, thread.block, thread.thread],
            ));
            self.transcribed += 1;
        }
        lines
    }

    #[inline]
    pub fn follow_caller(&mut self, pc: u64) {
        let launch = if self.thread.region == 0 { 0 } else { self.launch };
        if std::mem::replace(&mut self.caller, pc ^ launch) != pc ^ launch {
            self.transcribe(Event::new(Kind::Caller, 0, own_caller(pc, launch), [0; 3]));
        }
    }

    pub fn flush_if_due(&mut self) {
        if cycles().wrapping_sub(self.flushed) > FLUSH_EVERY {
            self.catch_up();
            self.tell_of_loop();
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.file.take_if(|file| file.write_all(bytemuck::cast_slice(&self.buffer)).is_err());
        self.buffer.clear();
        self.flushed = cycles();
    }

    pub fn finish(&mut self) {
        self.catch_up();
        self.tell_of_loop();
        IS_WHOLE.store(false, Relaxed);
        self.push(Event::new(Kind::End, 0, 0, [0, 0, 1]));
        self.flush();
    }
}
