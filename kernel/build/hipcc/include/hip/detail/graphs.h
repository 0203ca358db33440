/* Graphs, and the capture of streams into them. */
#pragma once

typedef struct ihipGraph *hipGraph_t;
typedef struct ihipGraphNode *hipGraphNode_t;
typedef struct ihipGraphExec *hipGraphExec_t;

typedef enum hipStreamCaptureMode {
  hipStreamCaptureModeGlobal,
  hipStreamCaptureModeThreadLocal,
  hipStreamCaptureModeRelaxed
} hipStreamCaptureMode;
typedef enum hipStreamCaptureStatus {
  hipStreamCaptureStatusNone,
  hipStreamCaptureStatusActive,
  hipStreamCaptureStatusInvalidated
} hipStreamCaptureStatus;
typedef enum hipGraphExecUpdateResult {
  hipGraphExecUpdateSuccess,
  hipGraphExecUpdateError,
  hipGraphExecUpdateErrorTopologyChanged
} hipGraphExecUpdateResult;

typedef struct hipKernelNodeParams {
  dim3 blockDim;
  void **extra;
  void *func;
  dim3 gridDim;
  void **kernelParams;
  unsigned sharedMemBytes;
} hipKernelNodeParams;
typedef struct hipMemsetParams {
  void *dst;
  unsigned elementSize;
  size_t height, pitch;
  unsigned value;
  size_t width;
} hipMemsetParams;
typedef struct hipHostNodeParams {
  hipHostFn_t fn;
  void *userData;
} hipHostNodeParams;

#define __HALOSCOPE_NODE                                                                           \
  hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count

hipError_t hipGraphCreate(hipGraph_t *graph, unsigned flags);
hipError_t hipGraphDestroy(hipGraph_t graph);
hipError_t hipGraphAddEmptyNode(__HALOSCOPE_NODE);
hipError_t hipGraphAddKernelNode(__HALOSCOPE_NODE, const hipKernelNodeParams *launch);
hipError_t hipGraphAddMemcpyNode1D(__HALOSCOPE_NODE, void *to, const void *from, size_t bytes,
                                   hipMemcpyKind kind);
hipError_t hipGraphAddMemsetNode(__HALOSCOPE_NODE, const hipMemsetParams *fill);
hipError_t hipGraphAddHostNode(__HALOSCOPE_NODE, const hipHostNodeParams *call);
hipError_t hipGraphAddChildGraphNode(__HALOSCOPE_NODE, hipGraph_t child);
hipError_t hipGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t *from,
                                   const hipGraphNode_t *to, size_t count);
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *nodes, size_t *count);
hipError_t hipGraphKernelNodeSetParams(hipGraphNode_t node, const hipKernelNodeParams *launch);

hipError_t hipGraphInstantiate(hipGraphExec_t *ready, hipGraph_t graph, hipGraphNode_t *bad_node,
                               char *log, size_t log_bytes);
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *ready, hipGraph_t graph,
                                        unsigned long long flags);
hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t ready, hipGraphNode_t node,
                                           const hipKernelNodeParams *launch);
hipError_t hipGraphExecUpdate(hipGraphExec_t ready, hipGraph_t graph, hipGraphNode_t *bad_node,
                              hipGraphExecUpdateResult *result);
hipError_t hipGraphLaunch(hipGraphExec_t ready, hipStream_t stream);
hipError_t hipGraphExecDestroy(hipGraphExec_t ready);

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph);
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status);
