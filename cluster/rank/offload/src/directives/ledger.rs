//! Totals for each map, told at once while they are few and at intervals after that.

use std::collections::BTreeMap;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use haloscope_base::offload::{Fact, Map, Totals};

const TOLD_AT_ONCE: u64 = 1000;
const INTERVAL: Duration = Duration::from_millis(100);

struct Ledger {
    /// Each with whether it has changed since it was told.
    maps: BTreeMap<Map, (Totals, bool)>,
    changes: u64,
    last_told: Option<Instant>,
}

static LEDGER: Mutex<Ledger> =
    Mutex::new(Ledger { maps: BTreeMap::new(), changes: 0, last_told: None });

pub fn count(map: &Map, change: impl FnOnce(&mut Totals)) {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler is a plain function, and this library is never unloaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(finish) });
    let mut ledger = LEDGER.lock().expect("holders do not panic");
    let (totals, is_news) = ledger.maps.entry(map.clone()).or_default();
    change(totals);
    *is_news = true;
    ledger.changes += 1;
    if ledger.changes < TOLD_AT_ONCE || ledger.last_told.is_none_or(|at| at.elapsed() > INTERVAL) {
        ledger.tell();
    }
}

impl Ledger {
    fn tell(&mut self) {
        for (map, (totals, is_news)) in &mut self.maps {
            if std::mem::take(is_news) {
                crate::tell(Fact::Mapped(map.clone(), *totals));
            }
        }
        self.last_told = Some(Instant::now());
    }
}

extern "C" fn finish() {
    LEDGER.lock().expect("holders do not panic").tell();
    super::finish();
}
