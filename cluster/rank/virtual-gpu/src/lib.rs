//! The virtual GPU's runtime: HIP's interface, on the host's processors.
//!
//! One lock covers everything, and a kernel runs to its end inside the call that launches it.
//! Only asynchronous copies wait until something depends on them. The order that streams and events
//! promise is tracked beside this, so that the checkers can tell what hardware would not guarantee.

mod allocation;
mod api;
mod check;
mod error;
mod graphs;
mod grid;
mod lock;
mod memory;
mod modules;
mod rows;
mod run;
mod streams;
mod transfer;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::HashSet;

use haloscope_base::{Device, Fact};
use haloscope_gpu_abi::Node;
use haloscope_runtime::Stack;

use check::Checker;
use error::{Code, Result};
use graphs::Graphs;
use lock::{Lock, Locked};
use memory::Memory;
use modules::Modules;
use streams::Streams;

static RUNTIME: Locked<RefCell<Option<Runtime>>> = Locked::new(RefCell::new(None));

thread_local! {
    /// The thread's device, counted among those visible.
    static DEVICE: Cell<usize> = const { Cell::new(0) };
}

impl Lock {
    fn runtime(&mut self) -> RefMut<'_, Runtime> {
        // SAFETY: the lock is held, and stays borrowed for as long as the reference lives.
        unsafe { during_kernel() }
    }
}

/// The runtime, for the functions that device code calls.
///
/// # Safety
/// As for [`Locked::get`].
unsafe fn during_kernel() -> RefMut<'static, Runtime> {
    // SAFETY: the caller vouches for it.
    RefMut::map(unsafe { RUNTIME.get() }.borrow_mut(), |it| it.get_or_insert_with(Runtime::new))
}

struct Runtime {
    node: Option<Node>,
    announced: HashSet<usize>,
    /// The pairs of devices for which peer access is on.
    peers: HashSet<(usize, usize)>,
    modules: Modules,
    memory: Memory,
    streams: Streams,
    graphs: Graphs,
    checker: Checker,
}

impl Runtime {
    fn new() -> Runtime {
        Runtime {
            node: None,
            announced: HashSet::new(),
            peers: HashSet::new(),
            modules: Modules::default(),
            memory: Memory::default(),
            streams: Streams::default(),
            graphs: Graphs::default(),
            checker: Checker::new(),
        }
    }

    /// Read at first use, since programs set `HIP_VISIBLE_DEVICES` for themselves.
    fn node(&mut self) -> &Node {
        self.node.get_or_insert_with(|| {
            Node::from_environment(|name| std::env::var(name).ok()).unwrap_or_else(|problem| {
                eprintln!("haloscope: the virtual GPU has no devices: {problem}");
                let usual = Node::from_environment(|_| None).expect("the defaults are valid");
                Node { visible: Vec::new(), ..usual }
            })
        })
    }

    /// Checks a device number from the program.
    fn ordinal(&mut self, device: i32) -> Result<usize> {
        let count = self.node().visible.len();
        Code::NO_DEVICE.unless(count > 0)?;
        usize::try_from(device).ok().filter(|&device| device < count).ok_or(Code::INVALID_DEVICE)
    }

    fn describe(&mut self, device: i32) -> Result<Device> {
        let (ordinal, cuda) = (self.ordinal(device)?, self.modules.only_cuda());
        let node = self.node();
        let device = node.device(node.visible[ordinal]);
        Ok(Device { wavefront: if cuda { 32 } else { device.wavefront }, ..device })
    }

    /// The thread's device, which is about to get work or memory.
    fn use_device(&mut self) -> Result<usize> {
        let device = self.ordinal(DEVICE.get() as i32)?;
        if self.announced.insert(device) {
            haloscope_runtime::reports::tell(Fact::Device(self.describe(device as i32)?));
        }
        Ok(device)
    }

    /// The caller's stack, if a checker may need it later.
    fn trace(&self) -> Stack {
        if self.is_checking() { Stack::here() } else { Stack::default() }
    }

    fn is_checking(&self) -> bool {
        self.checker.enabled && !self.modules.only_release()
    }
}
