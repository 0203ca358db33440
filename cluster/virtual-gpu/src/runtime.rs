//! The runtime's state, and the lock around it.

use std::cell::{Cell, UnsafeCell};
use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use haloscope_gpu_abi::Node;
use haloscope_record::{Device, Event};

use crate::check::Checker;
use crate::error::{Code, Result};
use crate::memory::Memory;
use crate::modules::Modules;
use crate::streams::Streams;
use crate::trace::Trace;

/// State that belongs to whichever thread holds the [`Lock`].
#[repr(transparent)]
pub struct Locked<T>(UnsafeCell<T>);

// SAFETY: the lock lets one thread in at a time, and nothing in there is tied to a thread.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Locked<T> {
        Locked(UnsafeCell::new(value))
    }

    /// # Safety
    /// The thread must hold the lock, as it does while a kernel runs, and must not go on using a
    /// reference that it got earlier.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn get(&self) -> &mut T {
        // SAFETY: the caller vouches that this is the only reference in use.
        unsafe { &mut *self.0.get() }
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

static MUTEX: Mutex<()> = Mutex::new(());
static RUNTIME: Locked<Option<Runtime>> = Locked::new(None);

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
    /// The thread's device, counted among those visible.
    pub static DEVICE: Cell<usize> = const { Cell::new(0) };
}

pub struct Lock(#[expect(dead_code, reason = "held as a lock")] MutexGuard<'static, ()>);

impl Lock {
    pub fn take() -> Lock {
        let guard = MUTEX.lock().unwrap_or_else(PoisonError::into_inner);
        HOLDS_LOCK.set(true);
        Lock(guard)
    }

    /// For code that may interrupt the runtime itself.
    pub fn unless_held() -> Option<Lock> {
        (!HOLDS_LOCK.get()).then(Lock::take)
    }

    pub fn runtime(&mut self) -> &mut Runtime {
        // SAFETY: the lock is held, and stays borrowed for as long as the reference lives.
        unsafe { RUNTIME.get() }.get_or_insert_with(Runtime::new)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        HOLDS_LOCK.set(false);
    }
}

/// The runtime, for the functions that device code calls.
///
/// # Safety
/// As for [`Locked::get`].
pub unsafe fn during_kernel() -> &'static mut Runtime {
    // SAFETY: the caller vouches for it.
    unsafe { RUNTIME.get() }.as_mut().expect("a launch has set it up")
}

pub struct Runtime {
    node: Option<Node>,
    announced: HashSet<usize>,
    /// The pairs of devices for which peer access is on.
    pub peers: HashSet<(usize, usize)>,
    pub modules: Modules,
    pub memory: Memory,
    pub streams: Streams,
    pub checker: Checker,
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
            checker: Checker::new(),
        }
    }

    /// Read at first use, since programs set `HIP_VISIBLE_DEVICES` for themselves.
    pub fn node(&mut self) -> &Node {
        self.node.get_or_insert_with(|| {
            Node::from_environment(|name| std::env::var(name).ok()).unwrap_or_else(|problem| {
                eprintln!("haloscope: the virtual GPU has no devices: {problem}");
                let usual = Node::from_environment(|_| None).expect("the defaults are valid");
                Node { visible: Vec::new(), ..usual }
            })
        })
    }

    /// Checks a device number from the program.
    pub fn ordinal(&mut self, device: i32) -> Result<usize> {
        let count = self.node().visible.len();
        Code::NO_DEVICE.unless(count > 0)?;
        usize::try_from(device).ok().filter(|&device| device < count).ok_or(Code::INVALID_DEVICE)
    }

    pub fn describe(&mut self, device: i32) -> Result<Device> {
        let (ordinal, cuda) = (self.ordinal(device)?, self.modules.only_cuda());
        let node = self.node();
        let device = node.device(node.visible[ordinal]);
        Ok(Device { wavefront: if cuda { 32 } else { device.wavefront }, ..device })
    }

    /// The thread's device, which is about to get work or memory.
    pub fn use_device(&mut self) -> Result<usize> {
        let device = self.ordinal(DEVICE.get() as i32)?;
        if self.announced.insert(device) {
            haloscope_record::emit(&Event::Device(self.describe(device as i32)?));
        }
        Ok(device)
    }

    /// The caller's stack, if a checker may need it later.
    pub fn trace(&self) -> Trace {
        if self.is_checking() { Trace::here() } else { Trace::default() }
    }

    pub fn is_checking(&self) -> bool {
        self.checker.enabled && !self.modules.only_release()
    }
}
