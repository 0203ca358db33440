//! The bytes that a copy or a fill moves.

/// One side of a transfer: rows that start `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub pitch: usize,
}

#[derive(Clone, Copy)]
pub enum Source {
    Rows(Rows),
    /// A word of so many bytes, again and again.
    Pattern(u32, usize),
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Rows,
    pub from: Source,
    pub width: usize,
    pub height: usize,
}

impl Transfer {
    /// `pc` is the call that asked for it.
    pub fn perform(self, pc: u64) {
        for row in 0..self.height {
            let start = |rows: Rows| (rows.start + row * rows.pitch) as *mut u8;
            // SAFETY: the runtime has checked its own memory, and the program vouches for the rest.
            unsafe {
                match self.from {
                    Source::Rows(from) => std::ptr::copy(start(from), start(self.to), self.width),
                    Source::Pattern(byte, 1) => start(self.to).write_bytes(byte as u8, self.width),
                    Source::Pattern(word, bytes) => (0..self.width).for_each(|at| {
                        start(self.to).add(at).write(word.to_le_bytes()[at % bytes])
                    }),
                }
                if let Some(history) = haloscope_runtime::history() {
                    let from =
                        if let Source::Rows(from) = self.from { start(from) as u64 } else { 0 };
                    (history.moved)(start(self.to) as u64, from, self.width as u64, pc);
                }
            }
        }
    }
}
