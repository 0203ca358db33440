//! Counts, for each site, the handles that it has made and that are not freed.

use haloscope_mpi_record::{Record, SiteId};
use rustc_hash::FxHashMap;

use crate::Tracer;
use crate::call::Call;
use crate::library::Word;

/// Fewer are told of only at `MPI_Finalize`.
const FEWEST_TOLD: u64 = 32;

#[derive(Default)]
pub struct Handles {
    makers: FxHashMap<Word, SiteId>,
    /// How many there are, and how many the record says.
    counts: FxHashMap<SiteId, [u64; 2]>,
}

impl Tracer {
    pub fn note_made(&mut self, call: &Call, handle: Word) {
        self.note_freed(handle);
        self.handles.makers.insert(handle, call.site);
        self.recount(call.site, 1);
    }

    pub fn note_freed(&mut self, handle: Word) {
        if let Some(site) = self.handles.makers.remove(&handle) {
            self.recount(site, -1);
        }
    }

    pub fn note_renamed(&mut self, before: Word, after: Word) {
        let site = self.handles.makers.remove(&before);
        self.handles.makers.extend(site.map(|it| (after, it)));
    }

    /// A rank that is killed has no last word, so the record is kept within an eighth.
    fn recount(&mut self, site: SiteId, change: i64) {
        let [count, told] = self.handles.counts.entry(site).or_default();
        *count = count.saturating_add_signed(change);
        if count.abs_diff(*told) >= FEWEST_TOLD.max(*told / 8) {
            *told = *count;
            self.record.record(&Record::Unfreed { site, count: *count });
        }
    }

    pub fn record_unfreed(&mut self) {
        for (&site, &[count, _]) in
            self.handles.counts.iter().filter(|(_, [count, told])| count != told)
        {
            self.record.record(&Record::Unfreed { site, count });
        }
    }
}
