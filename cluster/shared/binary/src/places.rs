//! Code that finds a variable of an unoptimised function, and its elements and members, at any pass.

use gimli::{AttributeValue, DwAt, Operation, UnitRef};
use haloscope_trail::sieve::{Op, Step};

use crate::file::Bytes;
use crate::types::{Entry, Type, attribute, children, name, number};
use crate::variables::{Module, covers, function_at};

pub type Code = Vec<Step>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Whole { bits: u64, is_signed: bool },
    Single,
    Double,
    Pointer,
}

/// Something in memory.
#[derive(Clone)]
pub struct Place<'a> {
    /// Of an array with a descriptor, that finds the descriptor.
    code: Code,
    of_type: Type<'a>,
    /// How many subscripts of a C array it has had.
    axes_taken: usize,
    setting: Setting,
}

#[derive(Clone, Copy)]
struct Setting {
    /// How far the frame base is from the frame pointer.
    frame: i64,
    /// How far the module is loaded from the addresses in its file.
    bias: u64,
}

const WORD: u64 = 8;

fn plus(mut code: Code, more: &[Step]) -> Code {
    code.extend(more);
    code.push(Op::Add.step());
    code
}

impl Module {
    /// All that `wanted` may mean at this address, the likeliest first. The caller must find out which.
    pub fn places(&self, address: u64, bias: u64, wanted: &str) -> Vec<Place<'_>> {
        let (code, mut found) = (address - bias, Vec::new());
        let units = || self.units.iter().map(|unit| unit.unit_ref(&self.dwarf));
        let own = units().find(|unit| covers(unit.unit_ranges(), code));
        let Some((unit, (function, base))) = own.and_then(|it| Some((it, function_at(it, code)?)))
        else {
            return found;
        };
        // The frame's address is past the saved frame pointer and the return address.
        let setting = Setting { frame: base + 16, bias };
        let is_named =
            |unit, entry: &Entry, wanted: &str| name(unit, entry).is_some_and(|it| it == wanted);
        let mut scopes = vec![function];
        while let Some(scope) = scopes.pop() {
            for entry in children(unit, scope) {
                let place = || Place::of(unit, &entry, setting);
                match entry.tag() {
                    gimli::DW_TAG_lexical_block if covers(unit.die_ranges(&entry), code) => {
                        scopes.push(entry.offset())
                    }
                    _ if is_named(unit, &entry, wanted) => {
                        found.splice(..0, place()).for_each(drop)
                    }
                    _ if ["this", "__closure"].iter().any(|it| is_named(unit, &entry, it)) => {
                        found.extend(place().and_then(|it| it.pointee()?.member(wanted)))
                    }
                    _ => {}
                }
            }
        }
        let statics = self.statics().iter().filter_map(|it| {
            let unit = self.units[it.unit].unit_ref(&self.dwarf);
            Place::of(
                unit,
                &unit.entry(it.entry).ok().filter(|it| is_named(unit, it, wanted))?,
                setting,
            )
        });
        found.extend(statics);
        found
    }
}

impl Setting {
    /// `object` finds the descriptor that the expression may be about.
    fn translate(
        self,
        unit: UnitRef<Bytes>,
        value: AttributeValue<Bytes>,
        object: &[Step],
    ) -> Option<Code> {
        let (mut operations, mut code) =
            (value.exprloc_value()?.operations(unit.encoding()), Code::new());
        while let Some(operation) = operations.next().ok()? {
            match operation {
                Operation::PushObjectAddress => code.extend(object),
                Operation::PlusConstant { value } => code = plus(code, &[Op::Constant.with(value)]),
                other => code.push(match other {
                    Operation::FrameOffset { offset } => {
                        Op::Frame.with((self.frame + offset) as u64)
                    }
                    Operation::RegisterOffset { register: gimli::X86_64::RBP, offset, .. } => {
                        Op::Frame.with(offset as u64)
                    }
                    Operation::Address { address } => Op::Constant.with(address + self.bias),
                    Operation::AddressIndex { index } => {
                        Op::Constant.with(unit.address(index).ok()? + self.bias)
                    }
                    Operation::UnsignedConstant { value } => Op::Constant.with(value),
                    Operation::SignedConstant { value } => Op::Constant.with(value as u64),
                    Operation::Deref { size, .. } => Op::Load.with(size.into()),
                    Operation::Plus => Op::Add.step(),
                    Operation::Minus => Op::Subtract.step(),
                    Operation::Mul => Op::Multiply.step(),
                    _ => return None,
                }),
            }
        }
        Some(code)
    }
}

impl<'a> Place<'a> {
    fn of(unit: UnitRef<'a, Bytes>, variable: &Entry, setting: Setting) -> Option<Place<'a>> {
        let code = setting.translate(unit, variable.attr_value(gimli::DW_AT_location)?, &[])?;
        Place { code, of_type: Type::of(unit, variable)?, axes_taken: 0, setting }.referent()
    }

    fn at(&self, code: Code, of_type: Type<'a>) -> Option<Place<'a>> {
        Place { code, of_type, axes_taken: 0, setting: self.setting }.referent()
    }

    fn referent(self) -> Option<Place<'a>> {
        let is_reference =
            self.of_type.is_address() && self.of_type.entry.tag() != gimli::DW_TAG_pointer_type;
        if is_reference { self.behind() } else { Some(self) }
    }

    fn behind(&self) -> Option<Place<'a>> {
        self.at([&self.code[..], &[Op::Load.with(WORD)]].concat(), self.of_type.inner()?)
    }

    pub fn pointee(&self) -> Option<Place<'a>> {
        self.of_type.is_address().then(|| self.behind())?
    }

    /// Of an array, that of its first element.
    pub fn address(&self) -> Option<Code> {
        match self.of_type.entry.attr_value(gimli::DW_AT_data_location) {
            Some(data) => self.setting.translate(self.of_type.unit, data, &self.code),
            None => Some(self.code.clone()),
        }
    }

    /// Also of a base class, or of a union without a name.
    pub fn member(&self, wanted: &str) -> Option<Place<'a>> {
        let Type { unit, entry, .. } = &self.of_type;
        children(*unit, entry.offset()).iter().rev().find_map(|member| {
            let offset = number(member, gimli::DW_AT_data_member_location);
            let offset = offset.or((entry.tag() == gimli::DW_TAG_union_type).then_some(0));
            let offset = offset.filter(|_| !member.has_attr(gimli::DW_AT_bit_size))?;
            let code = plus(self.code.clone(), &[Op::Constant.with(offset as u64)]);
            let place = self.at(code, self.of_type.type_of(member)?)?;
            match name(*unit, member) {
                Some(own) => (own.trim_start_matches("__") == wanted).then_some(place),
                None => place.member(wanted),
            }
        })
    }

    /// A bound or a stride, which may be a number, an expression or a variable.
    fn quantity(&self, axis: &Entry, which: DwAt) -> Option<Code> {
        let unit = self.of_type.unit;
        match attribute(unit, axis, which)? {
            AttributeValue::UnitRef(variable) => {
                Some(Place::of(unit, &unit.entry(variable).ok()?, self.setting)?.value()?.0)
            }
            value @ AttributeValue::Exprloc(_) => self.setting.translate(unit, value, &self.code),
            _ => Some(vec![Op::Constant.with(number(axis, which)? as u64)]),
        }
    }

    fn lower(&self, axis: &Entry) -> Option<Code> {
        match axis.has_attr(gimli::DW_AT_lower_bound) {
            true => self.quantity(axis, gimli::DW_AT_lower_bound),
            false => Some(vec![Op::Constant.with(self.of_type.first_index()? as u64)]),
        }
    }

    /// Multiplies `stride` by the length of an axis.
    fn across(&self, stride: Code, axis: &Entry) -> Option<Code> {
        let length = self.quantity(axis, gimli::DW_AT_count).or_else(|| {
            let span = [
                self.quantity(axis, gimli::DW_AT_upper_bound)?,
                self.lower(axis)?,
                vec![Op::Subtract.step()],
            ];
            Some(plus(span.concat(), &[Op::Constant.with(1)]))
        });
        Some([stride, length?, vec![Op::Multiply.step()]].concat())
    }

    fn axes(&self) -> Vec<Entry> {
        children(self.of_type.unit, self.of_type.entry.offset())
    }

    /// Its size in bytes, leaving out so many of a C array's axes.
    fn size(&self, left_out: usize) -> Option<Code> {
        if !self.of_type.is_array() {
            return Some(vec![Op::Constant.with(self.of_type.size()?)]);
        }
        let element = Place { of_type: self.of_type.inner()?, axes_taken: 0, ..self.clone() };
        self.axes()
            .iter()
            .skip(left_out)
            .try_fold(element.size(0)?, |size, axis| self.across(size, axis))
    }

    /// One subscript of C's.
    pub fn subscript(&self, index: &[Step]) -> Option<Place<'a>> {
        let step = |code: &Code, stride: Code| {
            plus(code.clone(), &[index, &stride, &[Op::Multiply.step()]].concat())
        };
        if !self.of_type.is_array() {
            let first = self.pointee()?;
            return Some(Place { code: step(&first.code, first.size(0)?), ..first });
        }
        let axes_taken = self.axes_taken + 1;
        let code = step(&self.code, self.size(axes_taken)?);
        match axes_taken < self.axes().len() {
            true => Some(Place { code, axes_taken, ..self.clone() }),
            false => self.at(code, self.of_type.inner()?),
        }
    }

    /// All the subscripts of a Fortran array.
    pub fn element(&self, indices: &[Code]) -> Option<Place<'a>> {
        let (axes, element) = (self.axes(), self.of_type.inner()?);
        (self.of_type.is_array() && axes.len() == indices.len()).then_some(())?;
        let (mut code, mut packed) =
            (self.address()?, element.size().map(|it| vec![Op::Constant.with(it)]));
        for (axis, index) in axes.iter().zip(indices) {
            let stride = match axis.has_attr(gimli::DW_AT_byte_stride) {
                true => self.quantity(axis, gimli::DW_AT_byte_stride)?,
                false => packed?,
            };
            let offset = [
                index,
                &self.lower(axis)?[..],
                &[Op::Subtract.step()],
                &stride,
                &[Op::Multiply.step()],
            ];
            (code, packed) = (plus(code, &offset.concat()), self.across(stride, axis));
        }
        self.at(code, element)
    }

    /// All that says where it lies: its address, and an array's bounds and strides.
    pub fn layout(&self) -> Option<Vec<Code>> {
        use gimli::{DW_AT_byte_stride, DW_AT_count, DW_AT_lower_bound, DW_AT_upper_bound};
        let mut all = vec![self.address()?];
        for axis in self.axes().iter().filter(|_| self.of_type.is_array()) {
            for which in [DW_AT_lower_bound, DW_AT_upper_bound, DW_AT_count, DW_AT_byte_stride] {
                if axis.has_attr(which) {
                    all.push(self.quantity(axis, which)?);
                }
            }
        }
        Some(all)
    }

    /// The number that is there.
    pub fn value(&self) -> Option<(Code, Number)> {
        let size = self.of_type.size().filter(|it| (1..=WORD).contains(it))?;
        let whole = |is_signed| Number::Whole { bits: 8 * size, is_signed };
        let encoding = self.of_type.entry.attr_value(gimli::DW_AT_encoding);
        let number = match (encoding, size) {
            _ if self.of_type.is_address() => Number::Pointer,
            (Some(AttributeValue::Encoding(gimli::DW_ATE_float)), 4) => Number::Single,
            (Some(AttributeValue::Encoding(gimli::DW_ATE_float)), 8) => Number::Double,
            (
                Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)),
                _,
            ) => whole(true),
            (
                Some(AttributeValue::Encoding(
                    gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean,
                )),
                _,
            ) => whole(false),
            _ if self.of_type.entry.tag() == gimli::DW_TAG_enumeration_type => {
                return Place { of_type: self.of_type.inner()?, ..self.clone() }.value();
            }
            _ => return None,
        };
        let widen = match number {
            Number::Whole { bits, is_signed: true } => Some(Op::SignExtend.with(bits)),
            Number::Single => Some(Op::FromSingle.step()),
            _ => None,
        };
        Some((
            self.code.iter().copied().chain([Op::Load.with(size)]).chain(widen).collect(),
            number,
        ))
    }
}
