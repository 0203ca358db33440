/* The markers of rocTX and NVTX. As on a real device, they do nothing without a profiler. */
#pragma once
#include <stdint.h>

typedef uint64_t roctx_range_id_t, roctx_thread_id_t;
typedef uint64_t nvtxRangeId_t;

#define __HALOSCOPE_MARKERS(prefix, stop)                                                          \
  static inline void prefix##MarkA(const char *text) {}                                            \
  static inline void prefix##Mark(const char *text) {}                                             \
  static inline int prefix##RangePushA(const char *text) { return 0; }                             \
  static inline int prefix##RangePush(const char *text) { return 0; }                              \
  static inline int prefix##RangePop(void) { return 0; }                                           \
  static inline uint64_t prefix##RangeStartA(const char *text) { return 0; }                       \
  static inline uint64_t prefix##RangeStart(const char *text) { return 0; }                        \
  static inline void prefix##Range##stop(uint64_t range) {}
__HALOSCOPE_MARKERS(roctx, Stop)
__HALOSCOPE_MARKERS(nvtx, End)

#define NVTX_VERSION 3
#define NVTX_COLOR_ARGB 1
#define NVTX_MESSAGE_TYPE_ASCII 1
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE sizeof(nvtxEventAttributes_t)
typedef struct nvtxEventAttributes_t {
  uint32_t version, size, category, colorType, color, messageType;
  struct {
    const char *ascii;
  } message;
} nvtxEventAttributes_t;
static inline int nvtxRangePushEx(const nvtxEventAttributes_t *attributes) { return 0; }
static inline void nvtxMarkEx(const nvtxEventAttributes_t *attributes) {}

static inline int roctxGetThreadId(uint64_t *thread) { return *thread = 0; }
static inline int roctxProfilerPause(uint64_t thread) { return 0; }
static inline int roctxProfilerResume(uint64_t thread) { return 0; }
static inline int roctxNameOsThread(const char *name) { return 0; }
static inline void roctracer_start(void) {}
static inline void roctracer_stop(void) {}
