//! Functions and global variables.

use std::collections::HashMap;
use std::ptr::null_mut;

use super::value::counted;
use super::{Block, Builder, Linkage, Type, Value, api, c_string};

/// The index of a function's own attributes.
const FUNCTION: u32 = u32::MAX;

fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the length is the name's.
    unsafe { api::GetEnumAttributeKindForName(name.as_ptr(), name.len()) }
}

impl Value {
    pub fn is_declaration(self) -> bool {
        api::IsDeclaration(self) != 0
    }

    pub fn value_type(self) -> Type {
        api::GlobalGetValueType(self)
    }

    pub fn has_linkage(self, linkage: Linkage) -> bool {
        api::GetLinkage(self) == linkage as i32
    }

    /// Also takes it out of its COMDAT group, and hides it from other shared objects.
    pub fn set_linkage(self, linkage: Linkage) {
        let hidden = matches!(linkage, Linkage::External | Linkage::Weak | Linkage::MaybeAbsent);
        // SAFETY: null stands for none.
        unsafe { api::SetComdat(self, null_mut()) };
        api::SetLinkage(self, linkage as i32);
        api::SetVisibility(self, hidden.into());
    }

    pub fn set_section(self, section: &str) {
        api::SetSection(self, &c_string(section));
    }

    pub fn initializer(self) -> Option<Value> {
        api::GetInitializer(self).some()
    }

    pub fn set_initializer(self, value: Value) {
        api::SetInitializer(self, value);
    }

    pub fn is_literal(self) -> bool {
        api::IsGlobalConstant(self) != 0 && api::IsExternallyInitialized(self) == 0
    }

    pub fn make_thread_local(self) {
        api::SetThreadLocal(self, 1);
    }

    pub fn copy_metadata_from(self, other: Value) {
        // SAFETY: only as many entries are read as LLVM has counted.
        unsafe {
            let mut count = 0;
            let entries = api::GlobalCopyAllMetadata(other, &mut count);
            for index in 0..count as u32 {
                let kind = api::ValueMetadataEntriesGetKind(entries, index);
                api::GlobalSetMetadata(
                    self,
                    kind,
                    api::ValueMetadataEntriesGetMetadata(entries, index),
                );
            }
        }
    }

    pub fn parameters(self) -> Vec<Value> {
        // SAFETY: it has that parameter.
        (0..api::CountParams(self)).map(|index| unsafe { api::GetParam(self, index) }).collect()
    }

    /// A parameter's function and index.
    pub fn place(self) -> (Value, usize) {
        let function = api::GetParamParent(self);
        (function, function.parameters().iter().take_while(|&&other| other != self).count())
    }

    /// The type of a parameter that points to a copy of a structure.
    pub fn by_value_type(self) -> Option<Type> {
        let (function, index) = self.place();
        let attribute =
            api::GetEnumAttributeAtIndex(function, index as u32 + 1, attribute_kind("byval"));
        // SAFETY: `byval` is an attribute with a type.
        (!attribute.is_null()).then(|| unsafe { api::GetTypeAttributeValue(attribute) })
    }

    pub fn calling_convention(self) -> u32 {
        api::GetFunctionCallConv(self)
    }

    pub fn use_c_convention(self) {
        api::SetFunctionCallConv(self, 0);
    }

    pub fn has_attribute(self, name: &str) -> bool {
        !api::GetEnumAttributeAtIndex(self, FUNCTION, attribute_kind(name)).is_null()
    }

    pub fn add_attribute(self, name: &str) {
        self.add_attribute_at(FUNCTION, name, 0);
    }

    pub fn remove_attribute(self, name: &str) {
        api::RemoveEnumAttributeAtIndex(self, FUNCTION, attribute_kind(name));
    }

    /// For a call.
    pub fn forbid_inlining(self) {
        // SAFETY: the attribute has just been made, in a context that is never freed.
        unsafe {
            let attribute =
                api::CreateEnumAttribute(api::GetGlobalContext(), attribute_kind("noinline"), 0);
            api::AddCallSiteAttribute(self, FUNCTION, attribute);
        }
    }

    /// Lets a debugger unwind from any instruction.
    pub fn add_unwind_table(self) {
        self.add_attribute_at(FUNCTION, "uwtable", 2);
    }

    pub fn add_parameter_attribute(self, index: usize, name: &str) {
        self.add_attribute_at(index as u32 + 1, name, 0);
    }

    fn add_attribute_at(self, index: u32, name: &str, value: u64) {
        // SAFETY: the attribute has just been made, in a context that is never freed.
        unsafe {
            let kind = attribute_kind(name);
            let attribute = api::CreateEnumAttribute(api::GetGlobalContext(), kind, value);
            api::AddAttributeAtIndex(self, index, attribute);
        }
    }

    pub fn text_attribute(self, key: &str) -> Option<String> {
        // SAFETY: each text comes with its length, and the attribute is not null.
        unsafe {
            let found =
                api::GetStringAttributeAtIndex(self, FUNCTION, key.as_ptr(), key.len() as u32);
            let mut length = 0;
            (!found.is_null())
                .then(|| counted(api::GetStringAttributeValue(found, &mut length), length))
        }
    }

    /// In the order of layout, which clang's unoptimised code shares with the source.
    pub fn blocks(self) -> Vec<Block> {
        let some = Block::some;
        let first = some(api::GetFirstBasicBlock(self));
        std::iter::successors(first, |&block| some(api::GetNextBasicBlock(block))).collect()
    }

    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    pub fn append_block(self) -> Block {
        api::AppendBasicBlock(self, c"")
    }

    pub fn take_blocks_from(self, other: Value) {
        for block in other.blocks() {
            api::RemoveBasicBlockFromParent(block);
            api::AppendExistingBasicBlock(self, block);
        }
    }

    /// Of a function with the same parameters, and no phi nodes.
    pub fn copy_blocks_from(self, other: Value) {
        let mut twins: HashMap<_, _> =
            other.parameters().into_iter().zip(self.parameters()).collect();
        for block in other.blocks() {
            let twin = self.append_block();
            twins.insert(api::BasicBlockAsValue(block), api::BasicBlockAsValue(twin));
            let builder = Builder::at_end(twin);
            twins.extend(block.instructions().into_iter().map(|it| (it, builder.repeat(it, &[]))));
        }
        for instruction in self.instructions() {
            for (index, operand) in instruction.operands().iter().enumerate() {
                twins.get(operand).into_iter().for_each(|&it| instruction.set_operand(index, it));
            }
        }
    }
}
