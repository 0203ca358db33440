//! What a declared type holds at each byte.

use gimli::{AttributeValue, DwAt, UnitOffset, UnitRef};
use haloscope_mpi_record::Class;

use crate::file::Bytes;

pub type Entry = gimli::DebuggingInformationEntry<Bytes>;

/// Keeps damaged information that refers to itself from being followed for ever.
const DEEPEST: usize = 32;

/// A type, past any typedefs and qualifiers.
#[derive(Clone)]
pub struct Type<'a> {
    pub(crate) unit: UnitRef<'a, Bytes>,
    pub(crate) entry: Entry,
    depth: usize,
}

pub enum Spot {
    Scalar(Scalar),
    Padding,
}

pub struct Scalar {
    pub name: String,
    pub class: Class,
    pub size: u64,
    /// How far into it the byte asked about lies.
    pub offset: u64,
}

/// An attribute of an entry, or of the declaration that the entry is an instance of.
pub fn attribute(unit: UnitRef<Bytes>, entry: &Entry, name: DwAt) -> Option<AttributeValue<Bytes>> {
    entry.attr_value(name).or_else(|| {
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        let AttributeValue::UnitRef(origin) =
            links.iter().find_map(|&link| entry.attr_value(link))?
        else {
            return None;
        };
        unit.entry(origin).ok()?.attr_value(name)
    })
}

pub fn name(unit: UnitRef<Bytes>, entry: &Entry) -> Option<String> {
    let name = unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?;
    Some(String::from_utf8_lossy(name.bytes()).into_owned())
}

pub fn children(unit: UnitRef<Bytes>, parent: UnitOffset) -> Vec<Entry> {
    let Ok(mut tree) = unit.entries_tree(Some(parent)) else { return Vec::new() };
    let Ok(mut children) = tree.root().map(|root| root.children()) else { return Vec::new() };
    std::iter::from_fn(|| Some(children.next().ok()??.entry().clone())).collect()
}

pub(crate) fn number(entry: &Entry, name: DwAt) -> Option<i64> {
    match entry.attr_value(name)? {
        AttributeValue::Sdata(number) => Some(number),
        other => other.udata_value().map(|number| number as i64),
    }
}

impl<'a> Type<'a> {
    /// The type that `entry` has.
    pub fn of(unit: UnitRef<'a, Bytes>, entry: &Entry) -> Option<Type<'a>> {
        Type { unit, entry: entry.clone(), depth: 0 }.inner()
    }

    pub(crate) fn inner(&self) -> Option<Type<'a>> {
        self.type_of(&self.entry)
    }

    pub(crate) fn type_of(&self, entry: &Entry) -> Option<Type<'a>> {
        let AttributeValue::UnitRef(offset) = attribute(self.unit, entry, gimli::DW_AT_type)?
        else {
            return None;
        };
        let entry = self.unit.entry(offset).ok().filter(|_| self.depth < DEEPEST)?;
        let found = Type { unit: self.unit, entry, depth: self.depth + 1 };
        match found.entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => found.inner(),
            _ => Some(found),
        }
    }

    pub fn pointee(&self) -> Option<Type<'a>> {
        (self.entry.tag() == gimli::DW_TAG_pointer_type).then(|| self.inner())?
    }

    pub fn is_address(&self) -> bool {
        use gimli::{DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type};
        [DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type]
            .contains(&self.entry.tag())
    }

    /// The kind of number that it is, if it is one.
    pub fn class(&self) -> Option<Class> {
        match self.entry.tag() {
            gimli::DW_TAG_enumeration_type => Some(Class::Signed),
            gimli::DW_TAG_base_type => Some(self.scalar(0)?.class),
            _ => None,
        }
    }

    pub fn is_record(&self) -> bool {
        matches!(self.entry.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type)
    }

    pub fn is_array(&self) -> bool {
        self.entry.tag() == gimli::DW_TAG_array_type
    }

    /// Whether it is a Fortran array whose elements are elsewhere, as an allocatable's are.
    pub fn is_descriptor(&self) -> bool {
        self.is_array() && self.entry.has_attr(gimli::DW_AT_data_location)
    }

    /// What the word at this offset leads to, and whether that is certain, as a pointer's type is not.
    pub fn target_at(&self, offset: u64) -> Option<(Type<'a>, bool)> {
        if !self.is_record() {
            let is_certain = self.is_descriptor();
            let target = if is_certain { self.inner() } else { self.pointee() };
            return Some((target.filter(|_| offset == 0)?, is_certain));
        }
        let start = |it: &Entry| {
            Some(number(it, gimli::DW_AT_data_member_location)? as u64).filter(|&it| it <= offset)
        };
        let members = children(self.unit, self.entry.offset());
        let mut members = Vec::from_iter(members.iter().filter_map(|it| Some((start(it)?, it))));
        members.sort_by_key(|it| std::cmp::Reverse(it.0));
        // An empty base shares its place with what follows.
        let mut nearest = members.iter().take_while(|it| it.0 == members[0].0);
        nearest.find_map(|(start, member)| self.type_of(member)?.target_at(offset - start))
    }

    /// Not for an array whose bounds are known only when the program runs.
    pub fn size(&self) -> Option<u64> {
        match self.entry.tag() {
            _ if self.is_descriptor() => None,
            gimli::DW_TAG_array_type => {
                let axes = children(self.unit, self.entry.offset());
                axes.iter().try_fold(self.inner()?.size()?, |size, axis| {
                    size.checked_mul(self.length(axis)?)
                })
            }
            _ if self.is_address() => Some(self.unit.encoding().address_size.into()),
            _ => u64::try_from(number(&self.entry, gimli::DW_AT_byte_size)?).ok(),
        }
    }

    fn length(&self, axis: &Entry) -> Option<u64> {
        let length = number(axis, gimli::DW_AT_count).or_else(|| {
            let first = match axis.has_attr(gimli::DW_AT_lower_bound) {
                true => number(axis, gimli::DW_AT_lower_bound)?,
                false => self.first_index()?,
            };
            number(axis, gimli::DW_AT_upper_bound)?.checked_sub(first)?.checked_add(1)
        });
        u64::try_from(length?).ok()
    }

    pub(crate) fn first_index(&self) -> Option<i64> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        let AttributeValue::Language(language) = root.attr_value(gimli::DW_AT_language)? else {
            return None;
        };
        language.default_lower_bound().map(|first| first as i64)
    }

    /// Nothing for memory that may hold anything, such as a union or an array of bytes.
    pub fn spot(&self, offset: u64) -> Option<Spot> {
        match self.entry.tag() {
            gimli::DW_TAG_base_type => self.scalar(offset).map(Spot::Scalar),
            gimli::DW_TAG_array_type => {
                let element = self.inner()?;
                element.spot(offset % element.size().filter(|&size| size > 1)?)
            }
            _ if self.is_record() => {
                for member in children(self.unit, self.entry.offset()) {
                    match member.tag() {
                        gimli::DW_TAG_variant_part => return None,
                        gimli::DW_TAG_member if member.has_attr(gimli::DW_AT_declaration) => {}
                        gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                            let start = number(&member, gimli::DW_AT_data_member_location)? as u64;
                            let member = self.type_of(&member)?;
                            if offset >= start && offset - start < member.size()? {
                                return member.spot(offset - start);
                            }
                        }
                        _ => {}
                    }
                }
                Some(Spot::Padding)
            }
            _ => None,
        }
    }

    fn scalar(&self, offset: u64) -> Option<Scalar> {
        let AttributeValue::Encoding(encoding) = self.entry.attr_value(gimli::DW_AT_encoding)?
        else {
            return None;
        };
        let class = match encoding {
            gimli::DW_ATE_signed => Class::Signed,
            gimli::DW_ATE_unsigned => Class::Unsigned,
            gimli::DW_ATE_signed_char | gimli::DW_ATE_unsigned_char => Class::Character,
            gimli::DW_ATE_boolean => Class::Logical,
            gimli::DW_ATE_float => Class::Real,
            gimli::DW_ATE_complex_float => Class::Complex,
            _ => return None,
        };
        Some(Scalar { name: name(self.unit, &self.entry)?, class, size: self.size()?, offset })
    }
}
