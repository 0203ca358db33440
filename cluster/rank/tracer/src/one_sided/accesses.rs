//! Puts, gets and their kin, from their call until they are complete.

use haloscope_mpi_record::{Access, Amount, CommId, Completion, Cover, Effect, Record};
use haloscope_runtime::unchecked;

use crate::abi::abi;
use crate::buffers::{Region, Watch};
use crate::call::{Call, Checked};
use crate::library::Word;
use crate::spec::{Direction, Role};
use crate::{Tracer, device};

/// Of one rank. A mistake in the order of accesses shows in the first steps.
const MOST_ACCESSES: u64 = 20_000;
const MOST_BLOCKS: usize = 4096;
/// Keeps their watches apart from those of operations, which go by place.
const FIRST_KEY: usize = usize::MAX / 2;

/// One of the origin's buffers, which MPI may still use.
pub struct Lent {
    target: u32,
    turn: u64,
    watch: Watch,
}

impl Tracer {
    /// An atomic call has no count, and one datatype for all.
    fn side_of(
        &mut self,
        call: &Call,
        [buffer, count, datatype]: [Role; 3],
        direction: Direction,
    ) -> Checked<Region> {
        let count = if call.has(count) { self.count(call, "count", call.count(count))? } else { 1 };
        let datatype = self
            .datatype(call, call.handle(if call.has(datatype) { datatype } else { Role::Type }))?;
        Ok(Region { base: call.word(buffer), count, datatype, direction })
    }

    pub(super) fn begin_access(&mut self, call: &Call, handle: Word, target: u32) -> Checked<()> {
        self.results(call)?;
        let only_reads =
            call.has(Role::Operator) && call.handle(Role::Operator) == abi().named("MPI_NO_OP");
        let mut own = |direction: Direction, is_used: bool| {
            let roles = direction.roles();
            let is_used = is_used && call.has(roles.buffer);
            is_used
                .then(|| self.side_of(call, [roles.buffer, roles.count, roles.datatype], direction))
                .transpose()
        };
        let [sent, received] = [own(Direction::Send, !only_reads)?, own(Direction::Receive, true)?];
        let theirs = self.side_of(
            call,
            [Role::Displacement, Role::TargetCount, Role::TargetType],
            Direction::Receive,
        )?;
        let effect = match (&sent, &received) {
            _ if call.has(Role::Operator) => {
                Effect::Atomic { writes: !only_reads, fetches: received.is_some() }
            }
            (Some(_), Some(_)) => Effect::Atomic { writes: true, fetches: true },
            (Some(_), None) => Effect::Put,
            (None, _) => Effect::Get,
        };
        self.turns += 1;
        let (turn, mut lent) = (self.turns, Vec::new());
        for region in sent.iter().chain(&received) {
            self.use_buffer(call, region);
        }
        for region in sent.iter().chain(&received) {
            let watch = self.watch(call.site, region, FIRST_KEY + turn as usize);
            lent.extend(watch.map(|watch| Lent { target, turn, watch }));
        }
        let cover = self.cover(&self.windows[&handle], target as i32);
        let window = self.window(handle)?;
        window.lent.extend(lent);
        if cover != Cover::None {
            window.unfinished.insert(target, call.site);
        }
        let amounts = match (&sent, &received) {
            (Some(sent), _) => [sent.amount(), theirs.amount()],
            (_, Some(received)) => [theirs.amount(), received.amount()],
            _ => [Amount::default(); 2],
        };
        let (window, begin, displacement) = (window.comm.id, window.clock, theirs.base as i64);
        if self.has_room_for_access() {
            let blocks = Region { base: 0, ..theirs }
                .blocks()
                .filter(|it| it.len() <= MOST_BLOCKS)
                .unwrap_or_default();
            let digest = sent
                .filter(|it| effect == Effect::Put && device::is_host(it.base))
                .and_then(|it| it.digest());
            let access = Access {
                window,
                site: call.site,
                target,
                effect,
                cover,
                displacement,
                blocks,
                turn,
                begin,
                amounts,
                digest,
            };
            self.record.record(&Record::Access(Box::new(access)));
        }
        Ok(())
    }

    pub(super) fn has_room_for_access(&self) -> bool {
        if self.turns > MOST_ACCESSES {
            unchecked!(
                "only the first {MOST_ACCESSES} accesses to windows were compared with each other."
            );
        }
        self.judging && self.turns <= MOST_ACCESSES
    }

    /// `call` has completed some accesses, unless it has only let go of them.
    pub(super) fn complete_accesses(
        &mut self,
        call: Option<&Call>,
        handle: Word,
        completion: Completion,
    ) {
        let Ok(window) = self.window(handle) else { return };
        let Completion { target, turn, is_local, .. } = completion;
        let is_meant = |it: &mut Lent| {
            target.is_none_or(|target| target == it.target)
                && turn.is_none_or(|turn| turn == it.turn)
        };
        let lent = Vec::from_iter(window.lent.extract_if(.., is_meant));
        let had_any = !window.unfinished.is_empty();
        window.unfinished.retain(|&it, _| is_local || target.is_some_and(|target| target != it));
        lent.into_iter().for_each(|it| self.unwatch(it.watch, call));
        // Those that were recorded last must still end.
        if had_any && self.judging && self.turns <= 2 * MOST_ACCESSES {
            self.record.record(&Record::Completion(completion));
        }
    }

    /// The request of `MPI_Rput` or its kin has ended.
    pub fn complete_request(&mut self, call: Option<&Call>, (id, turn): (CommId, u64)) {
        if let Some((&handle, window)) = self.windows.iter().find(|it| it.1.comm.id == id) {
            let completion = Completion {
                window: id,
                target: None,
                turn: Some(turn),
                is_local: true,
                end: window.clock & !1,
            };
            self.complete_accesses(call, handle, completion);
        }
    }
}
