//! The threads of a launch.

use haloscope_gpu_abi::code::Arguments;

use haloscope_runtime::Stack;

use crate::modules::Kernel;

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

/// What stands between `<<<` and `>>>`.
#[derive(Clone)]
pub struct Configuration {
    pub shape: Shape,
    pub shared_bytes: usize,
    pub stream: usize,
    /// Taken in the user's frame, before clang's stub adds its own.
    pub trace: Option<Stack>,
}

pub fn volume(extent: [u32; 3]) -> u64 {
    extent.iter().map(|&length| u64::from(length)).product()
}

/// The coordinates of a linear index, with x fastest.
pub fn unflatten(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (row, x) = (index / u64::from(width), index % u64::from(width));
    [x as u32, (row % u64::from(height)) as u32, (row / u64::from(height)) as u32]
}

/// The coordinates of each linear index in turn.
pub fn coordinates([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: &'static Kernel,
    pub shape: Shape,
    pub shared_bytes: usize,
    pub arguments: Arguments,
    /// Counted over the node.
    pub device: u32,
}

// SAFETY: workers only read the arguments and the module's tables, while the launching thread waits.
unsafe impl Sync for Launch {}

impl Launch {
    pub fn integers(&self) -> Vec<u64> {
        let (ints, longs) = (self.kernel.code.int_parameters, self.kernel.code.long_parameters);
        // SAFETY: the compiler has marked the parameters that exist and have these types.
        let value = |index: usize| unsafe {
            let argument = *self.arguments.add(index);
            match ints >> index & 1 {
                1 => argument.cast::<u32>().read().into(),
                _ => argument.cast::<u64>().read(),
            }
        };
        (0..64).filter(|index| (ints | longs) >> index & 1 == 1).map(value).collect()
    }
}
