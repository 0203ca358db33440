// Graphs that are built, and graphs that are captured. -DUNJOINED leaves an edge out.
#include "support.h"

__global__ void add(int *cells, int amount) { cells[threadIdx.x] += amount; }
__global__ void join(int *sum, const int *other) {
  sum[threadIdx.x] += other[threadIdx.x]; // joins
}

struct Pair {
  int *left, *right;
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t ready;
  Pair() {
    hipMalloc(&left, 16), hipMalloc(&right, 16), hipMemset(left, 0, 16), hipMemset(right, 0, 16);
    hipStreamCreate(&stream);
  }
  int first() {
    int value;
    hipMemcpy(&value, left, 4, hipMemcpyDeviceToHost);
    return value;
  }
};

hipKernelNodeParams launch_of(void *kernel, void **arguments) {
  hipKernelNodeParams launch{};
  launch.func = kernel, launch.blockDim = 4, launch.gridDim = 1, launch.kernelParams = arguments;
  return launch;
}

CASE(nodes_run_in_the_order_of_their_edges) {
  Pair it;
  hipGraphCreate(&it.graph, 0);
  int amount = 3;
  void *adding[] = {&it.left, &amount}, *joining[] = {&it.left, &it.right};
  hipGraphNode_t last, before[2];
  hipKernelNodeParams joins = launch_of((void *)join, joining);
  hipKernelNodeParams adds = launch_of((void *)add, adding);
  hipGraphAddKernelNode(&last, it.graph, nullptr, 0, &joins);
  hipGraphAddKernelNode(before, it.graph, nullptr, 0, &adds);
  hipMemsetParams fill{it.right, 4, 1, 0, 1000, 4};
  hipGraphAddMemsetNode(before + 1, it.graph, nullptr, 0, &fill);
  hipGraphAddDependencies(it.graph, before, &last, 1);
#ifndef UNJOINED
  hipGraphAddDependencies(it.graph, before + 1, &last, 1);
#endif
  amount = 20;
  hipGraphInstantiate(&it.ready, it.graph, nullptr, nullptr, 0);
  hipGraphLaunch(it.ready, it.stream);
  EXPECT(it.first() == 1003);
  hipGraphExecKernelNodeSetParams(it.ready, before[0], &adds);
  hipGraphLaunch(it.ready, it.stream);
  EXPECT(it.first() == 2023);
}

CASE(a_capture_runs_nothing_and_keeps_its_branches) {
  Pair it;
  hipStream_t side;
  hipEvent_t event;
  hipStreamCreate(&side), hipEventCreate(&event);
  hipStreamBeginCapture(it.stream, hipStreamCaptureModeGlobal);
  hipEventRecord(event, it.stream), hipStreamWaitEvent(side, event);
  add<<<1, 4, 0, it.stream>>>(it.left, 1);
  add<<<1, 4, 0, side>>>(it.right, 10);
  hipEventRecord(event, side), hipStreamWaitEvent(it.stream, event);
  join<<<1, 4, 0, it.stream>>>(it.left, it.right);
  int calls = 0;
  hipLaunchHostFunc(it.stream, [](void *count) { ++*(int *)count; }, &calls);
  EXPECT(hipStreamEndCapture(it.stream, &it.graph) == hipSuccess);
  EXPECT(it.first() == 0 && calls == 0);
  hipGraphInstantiateWithFlags(&it.ready, it.graph, 0);
  hipGraphDestroy(it.graph);
  hipGraphLaunch(it.ready, it.stream), hipGraphLaunch(it.ready, it.stream);
  EXPECT(it.first() == 32 && calls == 2);
}

CASE(waiting_spoils_a_capture) {
  Pair it;
  hipStreamBeginCapture(it.stream, hipStreamCaptureModeGlobal);
  EXPECT(hipStreamSynchronize(it.stream) == hipErrorStreamCaptureUnsupported);
  EXPECT(hipStreamEndCapture(it.stream, &it.graph) == hipErrorStreamCaptureInvalidated);
  EXPECT(hipStreamSynchronize(it.stream) == hipSuccess);
}
