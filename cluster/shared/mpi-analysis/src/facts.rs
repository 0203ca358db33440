//! What is known of one rank.

use std::collections::BTreeMap;

use haloscope_base::Location;
use haloscope_mpi_record::{
    Amount, InCall, Mode, Op, Phase, Signature, SignatureId, SiteId, Standing,
};

use crate::Liveness;
use crate::signatures::Data;

#[derive(Default)]
pub struct Facts {
    pub standing: Standing,
    /// Its world is not the job's, as when another MPI's launcher started it.
    pub misfit: bool,
    /// The sites that an exception has led to.
    pub unwinding: Vec<SiteId>,
    /// How many handles each site has made that are not freed.
    pub unfreed: BTreeMap<SiteId, u64>,
    /// Each site's function and line.
    sites: Vec<(String, Option<Location>)>,
    signatures: Vec<Signature>,
}

/// " at ring.c:12", or nothing for a program without debug information.
pub fn at(place: &Option<Location>) -> String {
    place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default()
}

impl Facts {
    pub fn add_site(&mut self, id: SiteId, call: String, place: Option<Location>) {
        if id as usize == self.sites.len() + 1 {
            self.sites.push((call, place));
        }
    }

    pub fn add_signature(&mut self, id: SignatureId, signature: Signature) {
        if id as usize == self.signatures.len() + 1 {
            self.signatures.push(signature);
        }
    }

    fn site(&self, id: SiteId) -> Option<&(String, Option<Location>)> {
        self.sites.get(id.checked_sub(1)? as usize)
    }

    pub fn call(&self, site: SiteId) -> &str {
        self.site(site).map_or("an MPI call", |(call, _)| call)
    }

    pub fn place(&self, site: SiteId) -> Option<Location> {
        self.site(site)?.1.clone()
    }

    /// "MPI_Send at ring.c:12".
    pub fn call_at(&self, site: SiteId) -> String {
        format!("{}{}", self.call(site), at(&self.place(site)))
    }

    pub fn data(&self, amount: Amount) -> Option<Data<'_>> {
        let signature = self.signatures.get(amount.signature.checked_sub(1)? as usize)?;
        Some(Data { signature, count: amount.count })
    }

    /// Whether the ledger and the pending operations are complete, and fit together.
    pub fn is_reliable(&self) -> bool {
        self.standing.steady && !self.standing.overflowed && !self.misfit
    }

    /// Whether it will certainly never communicate again.
    pub fn has_ended(&self, liveness: Liveness) -> bool {
        let exited = liveness == Liveness::Exited && self.standing.gone;
        let ended = match self.standing.phase {
            Phase::Starting | Phase::Refused => false,
            Phase::Running => exited,
            Phase::Finalized | Phase::Exited => true,
        };
        ended && self.is_reliable()
    }

    pub fn is_in_call(&self) -> bool {
        self.standing.calls.iter().any(|call| matches!(call.mode, Mode::All | Mode::Any))
    }

    /// The calls that its threads are in. A test that failed once and was not repeated is none.
    pub fn lasting_calls(&self) -> impl Iterator<Item = &InCall> {
        let standing = &self.standing;
        let lasts =
            |call: &&InCall| call.mode != Mode::Polling || !standing.steady || standing.is_spinning;
        standing.calls.iter().filter(lasts).filter(|_| !standing.gone)
    }

    pub fn awaited<'a>(&'a self, call: &InCall) -> impl Iterator<Item = &'a Op> + use<'a> {
        let serial = call.serial;
        self.standing.pending.iter().filter(move |op| op.waiter == serial)
    }
}
