//! Making and launching graphs. Branches run in streams of their own, so a missing edge is a race.

use std::collections::BTreeSet;

use haloscope_gpu_abi::code::Arguments;

use super::launch::{Dim3, launch};
use super::streams::call_host;
use super::{Out, answer, hip, with};
use crate::Runtime;
use crate::error::{Code, Result};
use crate::graphs::{Graph, HostFunction, KernelCall, Work};
use crate::grid::{Configuration, Shape};
use crate::rows::{Rows, Source, Transfer};
use crate::streams::{Clock, NON_BLOCKING};
use crate::transfer::When;

const TOPOLOGY_CHANGED: u32 = 2;

#[repr(C)]
struct KernelParameters {
    block: Dim3,
    extra: usize,
    kernel: usize,
    grid: Dim3,
    arguments: Arguments,
    shared_bytes: u32,
}

#[repr(C)]
struct FillParameters {
    start: usize,
    element: u32,
    height: usize,
    pitch: usize,
    value: u32,
    width: usize,
}

#[repr(C)]
struct HostParameters(Option<HostFunction>, usize);

fn handles<'a>(first: *const usize, count: usize) -> Result<&'a [usize]> {
    Code::INVALID_VALUE.unless(count == 0 || !first.is_null())?;
    // SAFETY: the program has so many there.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } })
}

fn add(out: Out<usize>, graph: usize, after: *const usize, count: usize, work: Work) -> Result {
    let after = BTreeSet::from_iter(handles(after, count)?.iter().copied());
    answer(out, |runtime| runtime.graphs.add(graph, after, work))
}

fn kernel_work(given: Option<&KernelParameters>) -> Result<Work> {
    let given = given.filter(|it| it.extra == 0).ok_or(Code::INVALID_VALUE)?;
    with(|runtime| {
        let (kernel, trace) = (runtime.kernel(given.kernel)?, Some(runtime.trace()));
        let shape = Shape { grid: given.grid.0, block: given.block.0 };
        let asked =
            Configuration { shape, shared_bytes: given.shared_bytes as usize, stream: 0, trace };
        Ok(Work::Kernel(KernelCall::new(given.kernel, kernel, asked, given.arguments)))
    })
}

fn instantiate(out: Out<usize>, graph: usize) -> Result {
    answer(out, |Runtime { graphs, .. }| {
        let sorted = graphs.get(graph)?.sorted()?;
        Ok(graphs.insert(sorted))
    })
}

impl Runtime {
    /// The stream for a graph's branch.
    fn lane(&mut self, beside: usize, index: usize) -> Result<usize> {
        let device = self.slot(beside).map(|slot| self.streams.get(slot).device)?;
        let lanes = self.graphs.lanes.entry(device).or_default();
        lanes.extend((lanes.len()..=index).map(|_| self.streams.create(device, NON_BLOCKING)));
        Ok(lanes[index])
    }

    fn reached(&mut self, stream: usize) -> Result<Clock> {
        self.slot(stream).map(|slot| self.streams.before_next(slot))
    }

    fn follow<'a>(&mut self, stream: usize, clocks: impl Iterator<Item = &'a Clock>) -> Result {
        let slot = self.slot(stream)?;
        clocks.for_each(|clock| self.streams.get(slot).clock.join(clock));
        Ok(())
    }
}

/// `branches` counts those begun so far in this launch.
fn run(graph: &Graph, stream: usize, branches: &mut usize) -> Result {
    let start = with(|runtime| runtime.reached(stream))?;
    // Each node's clock, and its stream until a later node has gone on in that.
    let mut done: Vec<(Clock, Option<usize>)> = Vec::new();
    for (node, after) in graph.0.iter().zip(graph.edges()) {
        let inherited = after.iter().find_map(|&it| done[it].1.take());
        let own = match inherited.or(done.is_empty().then_some(stream)) {
            Some(own) => own,
            None => {
                *branches += 1;
                with(|runtime| runtime.lane(stream, *branches - 1))?
            }
        };
        with(|runtime| runtime.follow(own, after.iter().map(|&it| &done[it].0).chain([&start])))?;
        match &node.work {
            Work::Nothing => {}
            Work::Kernel(call) => {
                let asked = Configuration { stream: own, ..call.asked.clone() };
                let code = launch(call.handle, &asked, call.arguments().as_ptr(), true);
                code.unless(code == Code::SUCCESS)?;
            }
            Work::Transfer(name, it) => with(|r| r.transfer(name, *it, When::InStream(own)))?,
            Work::Host(function, data) => call_host(own, *function, *data)?,
            Work::Child(child) => run(child, own, branches)?,
        }
        done.push((with(|runtime| runtime.reached(own))?, Some(own)));
    }
    with(|runtime| runtime.follow(stream, done.iter().map(|it| &it.0)))
}

hip! {
    fn hipGraphCreate(out: Out<usize>, _flags: u32) {
        answer(out, |runtime| Ok(runtime.graphs.insert(Graph::default())))
    }

    fn hipGraphDestroy(graph: usize) { with(|runtime| runtime.graphs.remove(graph)) }
    fn hipGraphExecDestroy(graph: usize) { with(|runtime| runtime.graphs.remove(graph)) }

    fn hipGraphAddEmptyNode(out: Out<usize>, graph: usize, after: *const usize, count: usize) {
        add(out, graph, after, count, Work::Nothing)
    }

    fn hipGraphAddKernelNode(
        out: Out<usize>, graph: usize, after: *const usize, count: usize,
        given: Option<&KernelParameters>,
    ) {
        add(out, graph, after, count, kernel_work(given)?)
    }

    fn hipGraphAddMemcpyNode1D(
        out: Out<usize>, graph: usize, after: *const usize, count: usize,
        to: usize, from: usize, width: usize, _kind: u32,
    ) {
        let [to, from] = [to, from].map(|start| Rows { start, pitch: width });
        let copy = Transfer { to, from: Source::Rows(from), width, height: 1 };
        add(out, graph, after, count, Work::Transfer("A graph's copy", copy))
    }

    fn hipGraphAddMemsetNode(
        out: Out<usize>, graph: usize, after: *const usize, count: usize,
        given: Option<&FillParameters>,
    ) {
        let given = given.filter(|it| [1, 2, 4].contains(&it.element)).ok_or(Code::INVALID_VALUE)?;
        let (element, height) = (given.element as usize, given.height);
        let width = given.width * element;
        let to = Rows { start: given.start, pitch: if height > 1 { given.pitch } else { width } };
        let fill = Transfer { to, from: Source::Pattern(given.value, element), width, height };
        add(out, graph, after, count, Work::Transfer("A graph's fill", fill))
    }

    fn hipGraphAddHostNode(
        out: Out<usize>, graph: usize, after: *const usize, count: usize,
        given: Option<&HostParameters>,
    ) {
        let Some(&HostParameters(Some(function), data)) = given else { return Err(Code::INVALID_VALUE) };
        add(out, graph, after, count, Work::Host(function, data))
    }

    fn hipGraphAddChildGraphNode(
        out: Out<usize>, graph: usize, after: *const usize, count: usize, child: usize,
    ) {
        add(out, graph, after, count, Work::Child(with(|r| r.graphs.get(child)?.sorted())?))
    }

    fn hipGraphAddDependencies(graph: usize, from: *const usize, to: *const usize, count: usize) {
        let mut edges = handles(from, count)?.iter().zip(handles(to, count)?);
        with(|runtime| {
            let graph = runtime.graphs.get(graph)?;
            edges.try_for_each(|(&from, &to)| {
                graph.node(from)?;
                Code::INVALID_VALUE.unless(from != to && graph.node(to)?.after.insert(from))
            })
        })
    }

    fn hipGraphGetNodes(graph: usize, out: *mut usize, count: Option<&mut usize>) {
        let all = with(|r| Ok(Vec::from_iter(r.graphs.get(graph)?.0.iter().map(|it| it.handle))))?;
        let count = count.ok_or(Code::INVALID_VALUE)?;
        *count = if out.is_null() { all.len() } else { all.len().min(*count) };
        if !out.is_null() {
            // SAFETY: the program has room for so many.
            unsafe { out.copy_from(all.as_ptr(), *count) };
        }
        Ok(())
    }

    fn hipGraphKernelNodeSetParams(node: usize, given: Option<&KernelParameters>) {
        let work = kernel_work(given)?;
        with(|runtime| runtime.graphs.node(node).map(|it| it.work = work))
    }

    fn hipGraphExecKernelNodeSetParams(ready: usize, node: usize, given: Option<&KernelParameters>) {
        let work = kernel_work(given)?;
        with(|runtime| runtime.graphs.get(ready)?.node(node).map(|it| it.work = work))
    }

    fn hipGraphInstantiateWithFlags(out: Out<usize>, graph: usize, _flags: u64) { instantiate(out, graph) }
    fn hipGraphInstantiate(out: Out<usize>, graph: usize, _node: usize, _log: usize, _bytes: usize) {
        instantiate(out, graph)
    }

    fn hipGraphExecUpdate(ready: usize, graph: usize, _node: usize, result: Out<u32>) {
        let fits = with(|Runtime { graphs, .. }| {
            let (new, old) = (graphs.get(graph)?.sorted()?, graphs.get(ready)?);
            let fits = new.edges() == old.edges();
            old.0.iter_mut().zip(new.0).filter(|_| fits).for_each(|(old, new)| old.work = new.work);
            Ok(fits)
        })?;
        answer(result, |_| Ok(if fits { 0 } else { TOPOLOGY_CHANGED }))?;
        Code::UPDATE_FAILURE.unless(fits)
    }

    fn hipGraphLaunch(ready: usize, stream: usize) {
        let graph = with(|runtime| runtime.graphs.get(ready).cloned())?;
        match with(|runtime| runtime.graphs.capture(stream, || Work::Child(graph.clone()))) {
            true => Ok(()),
            false => run(&graph, stream, &mut 0),
        }
    }

    fn hipStreamBeginCapture(stream: usize, _mode: u32) {
        with(|runtime| runtime.slot(stream).and_then(|_| runtime.graphs.begin_capture(stream)))
    }

    fn hipStreamEndCapture(stream: usize, out: Out<usize>) {
        let graph = with(|runtime| runtime.graphs.end_capture(stream));
        answer(out, |_| Ok(graph.unwrap_or(0))).and(graph.map(drop))
    }

    fn hipStreamIsCapturing(stream: usize, out: Out<u32>) {
        answer(out, |r| Ok(r.graphs.status(stream).map_or(0, |is_spoilt| 1 + u32::from(is_spoilt))))
    }
}
