//! HIP's error codes.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use haloscope_gpu_abi::constants::errors;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Code(u32);

pub type Result<T = ()> = std::result::Result<T, Code>;

/// Each code with HIP's name, CUDA's name and its text.
static TEXTS: LazyLock<Vec<(Code, [CString; 3])>> = LazyLock::new(|| {
    let c_string = |text: &str| CString::new(text).expect("the table holds no NUL");
    let described = errors().map(|error| {
        let (hip, cuda) = (error.hip.as_deref(), error.cuda.as_deref());
        let names = [hip.or(cuda), cuda.or(hip), Some(error.text)];
        (Code(error.number), names.map(|name| c_string(name.unwrap_or_default())))
    });
    described.collect()
});

impl Code {
    pub const SUCCESS: Code = Code(0);
    pub const INVALID_VALUE: Code = Code(1);
    pub const OUT_OF_MEMORY: Code = Code(2);
    pub const INVALID_CONFIGURATION: Code = Code(9);
    pub const INVALID_PITCH: Code = Code(12);
    pub const INVALID_SYMBOL: Code = Code(13);
    pub const INVALID_DIRECTION: Code = Code(21);
    pub const MISSING_CONFIGURATION: Code = Code(52);
    pub const INVALID_DEVICE_FUNCTION: Code = Code(98);
    pub const NO_DEVICE: Code = Code(100);
    pub const INVALID_DEVICE: Code = Code(101);
    pub const NO_KERNEL_IMAGE: Code = Code(209);
    pub const UNSUPPORTED_LIMIT: Code = Code(215);
    pub const INVALID_HANDLE: Code = Code(400);
    pub const PEER_ALREADY_ENABLED: Code = Code(704);
    pub const PEER_NOT_ENABLED: Code = Code(705);
    pub const ALREADY_REGISTERED: Code = Code(712);
    pub const NOT_REGISTERED: Code = Code(713);
    pub const LAUNCH_FAILURE: Code = Code(719);
    pub const ILLEGAL_STATE: Code = Code(401);
    pub const CAPTURE_UNSUPPORTED: Code = Code(900);
    pub const CAPTURE_INVALIDATED: Code = Code(901);
    pub const CAPTURE_UNMATCHED: Code = Code(903);
    pub const CAPTURE_UNJOINED: Code = Code(904);
    pub const UPDATE_FAILURE: Code = Code(910);

    fn describe(self, column: usize) -> &'static CStr {
        let known = TEXTS.iter().find(|(code, _)| *code == self);
        known.map_or(c"unrecognized error code", |(_, texts)| &texts[column])
    }

    pub fn name(self, cuda: bool) -> &'static CStr {
        self.describe(cuda.into())
    }

    pub fn text(self) -> &'static CStr {
        self.describe(2)
    }

    /// Fails with this code unless `condition` holds.
    pub fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }
}
