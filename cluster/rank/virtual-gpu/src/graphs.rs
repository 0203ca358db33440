//! Graphs of work, and the capture of streams into them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::c_void;

use haloscope_gpu_abi::code::Arguments;

use crate::error::{Code, Result};
use crate::grid::Configuration;
use crate::modules::Kernel;
use crate::rows::Transfer;

pub type HostFunction = extern "C" fn(usize);

/// A launch with its own copy of the arguments.
#[derive(Clone)]
pub struct KernelCall {
    pub handle: usize,
    pub asked: Configuration,
    values: Vec<Vec<Aligned>>,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned([u8; 64]);

impl KernelCall {
    pub fn new(handle: usize, kernel: &Kernel, asked: Configuration, given: Arguments) -> Self {
        // SAFETY: the compiler wrote the table, and the program gives a value of each size.
        let copy = |index: usize| unsafe {
            let bytes = *kernel.code.parameter_bytes.add(index);
            let mut value = vec![Aligned([0; 64]); bytes.div_ceil(size_of::<Aligned>())];
            value.as_mut_ptr().cast::<c_void>().copy_from(*given.add(index), bytes);
            if let Some(history) = haloscope_runtime::history() {
                (history.moved)(value.as_ptr() as u64, *given.add(index) as u64, bytes as u64, 0);
            }
            value
        };
        KernelCall { handle, asked, values: (0..kernel.code.parameter_count).map(copy).collect() }
    }

    pub fn arguments(&self) -> Vec<*const c_void> {
        self.values.iter().map(|it| it.as_ptr().cast()).collect()
    }
}

#[derive(Clone)]
pub enum Work {
    Nothing,
    Kernel(KernelCall),
    Transfer(&'static str, Transfer),
    Host(HostFunction, usize),
    Child(Graph),
}

#[derive(Clone)]
pub struct Node {
    pub handle: usize,
    pub work: Work,
    pub after: BTreeSet<usize>,
}

#[derive(Clone, Default)]
pub struct Graph(pub Vec<Node>);

impl Graph {
    pub fn node(&mut self, handle: usize) -> Result<&mut Node> {
        self.0.iter_mut().find(|it| it.handle == handle).ok_or(Code::INVALID_VALUE)
    }

    /// Each node behind those that it waits for. Fails if they form a cycle.
    pub fn sorted(&self) -> Result<Graph> {
        let (mut waiting, mut done) = (self.0.clone(), BTreeSet::new());
        let mut sorted = Vec::new();
        while !waiting.is_empty() {
            let next = waiting.iter().position(|it| it.after.is_subset(&done));
            let node = waiting.remove(next.ok_or(Code::INVALID_VALUE)?);
            done.insert(node.handle);
            sorted.push(node);
        }
        Ok(Graph(sorted))
    }

    /// For each node, the places of those that it waits for.
    pub fn edges(&self) -> Vec<Vec<usize>> {
        let places: HashMap<_, _> = self.0.iter().map(|it| it.handle).zip(0..).collect();
        self.0.iter().map(|node| node.after.iter().map(|it| places[it]).collect()).collect()
    }
}

/// A point in a capture: the nodes that the next must wait for.
#[derive(Clone)]
struct Front {
    graph: usize,
    nodes: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Graphs {
    /// Those that are ready to launch too.
    all: HashMap<usize, Graph>,
    last_handle: usize,
    /// By stream.
    captures: HashMap<usize, Front>,
    /// By event, for those last recorded in a capture.
    events: HashMap<usize, Front>,
    /// For each graph being captured, its first stream, and whether it is spoilt.
    origins: HashMap<usize, (usize, bool)>,
    /// For each device, the streams in which branches run.
    pub lanes: HashMap<usize, Vec<usize>>,
}

impl Graphs {
    fn new_handle(&mut self) -> usize {
        self.last_handle += 16;
        self.last_handle
    }

    pub fn insert(&mut self, graph: Graph) -> usize {
        let handle = self.new_handle();
        self.all.insert(handle, graph);
        handle
    }

    pub fn get(&mut self, handle: usize) -> Result<&mut Graph> {
        self.all.get_mut(&handle).ok_or(Code::INVALID_VALUE)
    }

    pub fn remove(&mut self, handle: usize) -> Result {
        self.all.remove(&handle).map(drop).ok_or(Code::INVALID_VALUE)
    }

    /// In the graph to which it was added, which is older than any copy.
    pub fn node(&mut self, handle: usize) -> Result<&mut Node> {
        let holders = self.all.iter_mut().filter_map(|(id, it)| Some((id, it.node(handle).ok()?)));
        holders.min_by_key(|it| *it.0).map(|it| it.1).ok_or(Code::INVALID_VALUE)
    }

    pub fn add(&mut self, graph: usize, after: BTreeSet<usize>, work: Work) -> Result<usize> {
        let (handle, graph) = (self.new_handle(), self.get(graph)?);
        after.iter().try_for_each(|&it| graph.node(it).map(drop))?;
        graph.0.push(Node { handle, work, after });
        Ok(handle)
    }

    pub fn begin_capture(&mut self, stream: usize) -> Result {
        Code::CAPTURE_UNSUPPORTED.unless(stream > 1)?;
        Code::ILLEGAL_STATE.unless(!self.captures.contains_key(&stream))?;
        let graph = self.insert(Graph::default());
        self.captures.insert(stream, Front { graph, nodes: BTreeSet::new() });
        self.origins.insert(graph, (stream, false));
        Ok(())
    }

    /// Adds the work to the stream's graph, if it is being captured.
    pub fn capture(&mut self, stream: usize, work: impl FnOnce() -> Work) -> bool {
        let Some(Front { graph, nodes }) = self.captures.remove(&stream) else { return false };
        let nodes = self.add(graph, nodes, work()).into_iter().collect();
        self.captures.insert(stream, Front { graph, nodes });
        true
    }

    /// `Some(true)` once the capture is spoilt.
    pub fn status(&self, stream: usize) -> Option<bool> {
        Some(self.origins[&self.captures.get(&stream)?.graph].1)
    }

    /// For what cannot be put off, which spoils a capture.
    pub fn forbid_in_capture(&mut self, stream: usize) -> Result {
        let Some(front) = self.captures.get(&stream) else { return Ok(()) };
        self.origins.entry(front.graph).and_modify(|it| it.1 = true);
        Err(Code::CAPTURE_UNSUPPORTED)
    }

    /// Whether the stream is being captured.
    pub fn record_event(&mut self, event: usize, stream: usize) -> bool {
        self.events.remove(&event);
        self.events.extend(self.captures.get(&stream).map(|it| (event, it.clone())));
        self.captures.contains_key(&stream)
    }

    /// Whether the event is of a capture, which the stream then joins.
    pub fn wait_event(&mut self, stream: usize, event: usize) -> bool {
        let Some(front) = self.events.get(&event) else { return false };
        self.captures.entry(stream).or_insert(front.clone()).nodes.extend(&front.nodes);
        true
    }

    pub fn end_capture(&mut self, stream: usize) -> Result<usize> {
        let Front { graph, mut nodes } =
            self.captures.get(&stream).ok_or(Code::ILLEGAL_STATE)?.clone();
        let (origin, is_spoilt) = self.origins[&graph];
        Code::CAPTURE_UNMATCHED.unless(origin == stream)?;
        self.origins.remove(&graph);
        self.captures.retain(|_, it| it.graph != graph);
        self.events.retain(|_, it| it.graph != graph);
        Code::CAPTURE_INVALIDATED.unless(!is_spoilt)?;
        let all = &self.get(graph)?.0;
        nodes.extend(all.iter().flat_map(|it| &it.after));
        Code::CAPTURE_UNJOINED.unless(nodes.len() == all.len()).map(|()| graph)
    }
}
