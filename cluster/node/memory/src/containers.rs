//! The C++ containers that can be looked at. Each is a recipe in terms of its members.

use anyhow::Result;

use crate::scope::{Form, Gdb};

struct Recipe {
    /// The member that is the first item's address, or an array of the items.
    items: &'static str,
    /// The member that points past the last item.
    end: Option<&'static str>,
}

/// Those of libstdc++, and then those of libc++. The first that fits is taken.
const RECIPES: [Recipe; 9] = [
    Recipe { items: "._M_impl._M_start", end: Some("._M_impl._M_finish") },
    Recipe { items: "._M_elems", end: None },
    // `shared_ptr` and `span`.
    Recipe { items: "._M_ptr", end: None },
    Recipe { items: ".__begin_", end: Some(".__end_") },
    Recipe { items: ".__elems_", end: None },
    Recipe { items: ".__ptr_.__value_", end: None },
    Recipe { items: ".__ptr_", end: None },
    Recipe { items: ".__data_", end: None },
    Recipe { items: ".__data", end: None },
];

pub struct Container {
    /// An expression for a pointer or an array.
    pub items: String,
    /// Where in the container that is.
    pub offset: i64,
    /// How far from there the pointer past the last item is.
    pub end: Option<i64>,
}

impl Container {
    pub fn of(gdb: &mut Gdb, record: &str) -> Result<Option<Container>> {
        let offset = |member: &str| format!("(long)&({record}){member} - (long)&({record})");
        for Recipe { items, end } in RECIPES {
            // A `deque` and a `vector<bool>` have iterators under the same names.
            if let [Some(start), Some(past)] =
                gdb.integers([items, end.unwrap_or(items)].map(offset))?
                && gdb.shape(&format!("({record}){items}"))?.form != Form::Record
            {
                let end = end.map(|_| past[0] - start[0]);
                return Ok(Some(Container {
                    items: format!("({record}){items}"),
                    offset: start[0],
                    end,
                }));
            }
        }
        Container::unique_pointer(gdb, record)
    }

    /// Its pointer and its deleter have one name, so gdb can reach neither by it.
    fn unique_pointer(gdb: &mut Gdb, record: &str) -> Result<Option<Container>> {
        let [size] = gdb.integers([format!("sizeof(({record})._M_t._M_t)")])?;
        if size != Some(vec![8]) {
            return Ok(None);
        }
        let pointer =
            gdb.members(record, "_M_head_impl")?.into_iter().find(|(_, it)| it.form == Form::Plain);
        let items = pointer.map(|(_, it)| format!("*({} *)&({record})", it.type_name));
        Ok(items.map(|items| Container { items, offset: 0, end: None }))
    }
}
