//! What makes a kernel run again as it did, and lets it stop at one line of one thread.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex, PoisonError};

use haloscope_base::tape::STEPS;
use haloscope_runtime::readings::Readings;
use haloscope_runtime::tape::Track;
use haloscope_trail::dial::Count;
use haloscope_trail::service::Service;

/// The device's clock, and the times between events.
pub static READINGS: Readings = Readings::new("gpu", |_| true);

/// The launch and the index of each block that is stepped, and of those that the first run stepped.
type Steps = (Mutex<Track>, HashSet<[u64; 2]>);

static TAPE: LazyLock<Option<Steps>> = LazyLock::new(|| {
    let (track, script) = Track::open(STEPS)?;
    Some((Mutex::new(track), Vec::from_iter(script).as_chunks().0.iter().copied().collect()))
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Free,
    /// The same, with frames for the debugger, until the rank has come to its target.
    Kept,
    Stepped,
}

/// One launch.
pub struct Region {
    service: Option<&'static Service>,
    /// Whether its threads count their own lines.
    is_counted: bool,
    block: u64,
    pub order: Order,
}

impl Region {
    pub fn begin() -> Region {
        let service = haloscope_runtime::history();
        Region {
            service,
            is_counted: service.is_some_and(|it| (it.fork)()),
            block: 0,
            order: Order::Free,
        }
    }

    fn counted(&self) -> Option<&Service> {
        self.service.filter(|_| self.is_counted)
    }

    /// Begins a block.
    pub fn order(&mut self, launch: u64, block: u64, is_wanted_stepped: bool) -> Order {
        let was_stepped = TAPE.as_ref().is_some_and(|it| it.1.contains(&[launch, block]));
        self.block = block;
        self.order = if is_wanted_stepped || was_stepped {
            let track = TAPE.iter().map(|it| it.0.lock().unwrap_or_else(PoisonError::into_inner));
            track.for_each(|mut it| it.write(&[launch, block]));
            Order::Stepped
        } else if self.is_aimed_at() {
            Order::Kept
        } else {
            Order::Free
        };
        self.order
    }

    fn is_aimed_at(&self) -> bool {
        self.counted().is_some_and(|it| (it.aims_at)(self.block))
    }

    /// Whether threads give way at each line.
    #[inline]
    pub fn is_in_step(&self) -> bool {
        self.order == Order::Stepped || self.order == Order::Kept && !self.is_aimed_at()
    }

    #[inline]
    pub fn resume(&self, thread: usize, lines: u64) {
        self.counted().inspect(|it| (it.resume)(self.block, thread as u64, lines));
    }

    /// Of the thread that has just given way.
    #[inline]
    pub fn lines(&self) -> u64 {
        // SAFETY: every thread has those words.
        unsafe { Count::own().read() }.lines()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.service.inspect(|it| (it.join)());
    }
}
