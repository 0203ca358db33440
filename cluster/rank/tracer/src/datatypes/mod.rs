//! The datatypes that the program has used, and their constructors.

mod basic;
mod shape;

use std::ops::Range;
use std::rc::Rc;

use haloscope_mpi_record::{Amount, Basic, Part, Record, Signature, SignatureId};
use rustc_hash::{FxHashMap, FxHashSet};

use self::shape::Shape;
use crate::Tracer;
use crate::abi::abi;
use crate::call::{Call, Checked, Unusable};
use crate::library::Word;
use crate::spec::{Model, Role};

/// Later signatures are not compared.
const MOST_SIGNATURES: usize = 1 << 14;
/// How many stretches are kept for comparison with the program's declarations.
const FIRST_PARTS: usize = 16;

pub struct Datatype {
    signature: SignatureId,
    repeats: u64,
    pub size: u64,
    pub extent: i64,
    /// The bytes that one element covers, in order of address. Empty if they are not known.
    pub blocks: Vec<Range<i64>>,
    /// In the order of a message.
    pub stretches: Vec<shape::Stretch>,
    pub overlaps_itself: bool,
    pub addressed: bool,
    pub first_parts: Vec<Part>,
    pub predefined: Option<Basic>,
}

impl Datatype {
    #[inline]
    pub fn amount(&self, count: u64) -> Amount {
        Amount { signature: self.signature, count: count.saturating_mul(self.repeats) }
    }

    /// Whether elements follow each other with no gap.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.blocks.len() == 1 && self.extent == self.size as i64
    }
}

#[derive(Default)]
pub struct Datatypes {
    known: FxHashMap<Word, Rc<Datatype>>,
    uncommitted: FxHashSet<Word>,
    signatures: FxHashMap<Signature, SignatureId>,
}

impl Tracer {
    /// The datatype of a message.
    #[inline]
    pub fn datatype(&mut self, call: &Call, handle: Word) -> Checked<Rc<Datatype>> {
        match self.datatypes.known.get(&handle) {
            Some(known) => Ok(known.clone()),
            None => self.learn_datatype(call, handle),
        }
    }

    #[cold]
    fn learn_datatype(&mut self, call: &Call, handle: Word) -> Checked<Rc<Datatype>> {
        self.refuse_null_type(call, handle)?;
        if self.datatypes.uncommitted.contains(&handle) {
            let remedy = "Call MPI_Type_commit on it first.";
            self.refuse(call, "a datatype that is not committed".into(), remedy);
        }
        let shape = Shape::of(handle).ok_or(Unusable)?;
        let stretches = shape.stretches.as_deref().unwrap_or_default();
        let (blocks, overlaps_itself) =
            merge(stretches.iter().map(|s| s.offset..s.end()).collect());
        let first_parts = stretches.iter().take(FIRST_PARTS).map(|stretch| Part {
            offset: stretch.offset,
            basic: (*stretch.basic).clone(),
            count: stretch.count,
        });
        // A run of one basic type is counted in that type, however it was grouped.
        let (unit, repeats) = match &shape.unit[..] {
            [(basic, count)] => (vec![((**basic).clone(), 1)], count * shape.repeats()),
            runs => (runs.iter().map(|(b, n)| ((**b).clone(), *n)).collect(), shape.repeats()),
        };
        let datatype = Rc::new(Datatype {
            signature: self.intern(Signature(unit)),
            repeats,
            size: shape.size,
            extent: shape.extent,
            blocks,
            stretches: stretches.to_vec(),
            overlaps_itself,
            addressed: shape.addressed,
            first_parts: first_parts.collect(),
            predefined: shape.predefined,
        });
        self.datatypes.known.insert(handle, datatype.clone());
        Ok(datatype)
    }

    fn intern(&mut self, signature: Signature) -> SignatureId {
        let signatures = &mut self.datatypes.signatures;
        if signatures.len() == MOST_SIGNATURES {
            return signatures.get(&signature).copied().unwrap_or(0);
        }
        let next = signatures.len() as SignatureId + 1;
        *signatures.entry(signature).or_insert_with_key(|signature| {
            self.record.record(&Record::Signature(next, signature.clone()));
            next
        })
    }

    fn refuse_null_type(&mut self, call: &Call, handle: Word) -> Checked<()> {
        if handle == 0 || handle == abi().datatype_null {
            let remedy = "Pass one such as MPI_INT. MPI_Type_free leaves a handle null.";
            return Err(self.refuse(call, "a null datatype".into(), remedy));
        }
        Ok(())
    }

    fn check_constructor(&mut self, call: &Call) -> Checked<()> {
        self.pointer(call, Role::New, "new datatype")?;
        let count = self.count(call, "count", call.count(Role::Count))? as usize;
        self.count(call, "block length", call.count(Role::BlockLength))?;
        if call.has(Role::Type) {
            self.refuse_null_type(call, call.handle(Role::Type))?;
        }
        for index in (0..count).take_while(|_| call.has(Role::BlockLengths)) {
            self.pointer(call, Role::BlockLengths, "block lengths")?;
            self.count(call, "block length", call.count_at(Role::BlockLengths, index))?;
            if call.has(Role::SendTypes) {
                self.pointer(call, Role::SendTypes, "datatypes")?;
                self.refuse_null_type(call, call.handle_at(Role::SendTypes, index))?;
            }
        }
        Ok(())
    }
}

/// Sorts ranges and joins those that touch. Also says whether any overlapped.
pub fn merge(mut ranges: Vec<Range<i64>>) -> (Vec<Range<i64>>, bool) {
    let mut overlapped = false;
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        overlapped |= next.start < kept.end;
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    (ranges, overlapped)
}

pub fn make(call: &mut Call) -> i32 {
    let checked = crate::enter(call).check_constructor(call);
    let result = call.forward();
    if result == 0 && checked.is_ok() {
        let handle = call.handle_at(Role::New, 0);
        let mut tracer = crate::lock();
        tracer.datatypes.known.remove(&handle);
        tracer.datatypes.uncommitted.insert(handle);
        tracer.note_made(call, handle);
    }
    result
}

pub fn commit_or_free(call: &mut Call) -> i32 {
    if call.args[0] != 0 {
        let handle = abi().handle_at(call.args[0], 0);
        let mut tracer = crate::enter(call);
        tracer.datatypes.uncommitted.remove(&handle);
        if call.spec.model == Model::FreeType {
            tracer.datatypes.known.remove(&handle);
            tracer.note_freed(handle);
            tracer.frees += 1;
        }
    }
    call.forward()
}
