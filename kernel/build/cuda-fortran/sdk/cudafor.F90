! The host's interface. Work is done when it is asked for, so streams only order events.
module haloscope_runtime
  use haloscope_host
  implicit none
  integer, parameter :: cuda_stream_kind = 8, cuda_count_kind = 8, cuda_event_kind = 8
#include "errors.inc"
  integer, parameter :: cudaMemcpyHostToHost = 0, cudaMemcpyHostToDevice = 1, &
    cudaMemcpyDeviceToHost = 2, cudaMemcpyDeviceToDevice = 3, cudaMemcpyDefault = 4
  integer, parameter :: cudaStreamDefault = 0, cudaStreamNonBlocking = 1
  integer, parameter :: cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2
  integer, parameter :: cudaFuncCachePreferNone = 0, cudaFuncCachePreferShared = 1, &
    cudaFuncCachePreferL1 = 2, cudaFuncCachePreferEqual = 3
  integer, parameter :: cudaFuncAttributeMaxDynamicSharedMemorySize = 8, &
    cudaFuncAttributePreferredSharedMemoryCarveout = 9
  integer, parameter :: cudaComputeModeDefault = 0, cudaComputeModeExclusive = 1, &
    cudaComputeModeProhibited = 2, cudaComputeModeExclusiveProcess = 3, cudaCpuDeviceId = -1
  private :: whole, invalid_value, out_of_memory, default_stream, describe, set_default, set_for
  private :: stream_wait, stream_query, stream_destroy, stream_wait_event, event_record, error_text
  private :: kernel_sizes

  type, bind(c) :: cudaEvent
    integer(8) :: handle = 0
  end type

  ! Limits are the virtual GPU's own. Clock rates and the bus are nominal.
  type :: cudaDeviceProp
    character(256) :: name = ''
    integer(8) :: totalGlobalMem = 0, totalConstMem = 65536, memPitch = huge(0_4)
    integer(8) :: sharedMemPerBlock = SHARED_BYTES, sharedMemPerBlockOptin = SHARED_BYTES
    integer(8) :: sharedMemPerMultiprocessor = SHARED_BYTES, textureAlignment = 256
    integer(4) :: major = 8, minor = 0, warpSize = 32, multiProcessorCount = 0, regsPerBlock = 65536
    integer(4) :: maxThreadsPerBlock = MAX_THREADS, maxThreadsPerMultiprocessor = 2 * MAX_THREADS
    integer(4) :: maxThreadsDim(3) = [MAX_THREADS, MAX_THREADS, 64]
    integer(4) :: maxGridSize(3) = [huge(0_4), 65535, 65535]
    integer(4) :: clockRate = 1000000, memoryClockRate = 1000000, memoryBusWidth = 128
    integer(4) :: l2CacheSize = 1048576, singleToDoublePrecisionPerfRatio = 1
    integer(4) :: pciBusID = 0, pciDeviceID = 0, pciDomainID = 0, computeMode = 0, ECCEnabled = 0
    integer(4) :: integrated = 0, kernelExecTimeoutEnabled = 0, cooperativeLaunch = 0
    integer(4) :: concurrentKernels = 0, deviceOverlap = 0, asyncEngineCount = 0
    integer(4) :: canMapHostMemory = 1, unifiedAddressing = 1, managedMemory = 1
    integer(4) :: concurrentManagedAccess = 1
  end type

  ! Registers and local memory are a real compiler's choice, and stay 0.
  type :: cudaFuncAttributes
    integer(8) :: sharedSizeBytes = 0, constSizeBytes = 0, localSizeBytes = 0
    integer(4) :: maxThreadsPerBlock = MAX_THREADS, numRegs = 0, ptxVersion = 80, binaryVersion = 80
    integer(4) :: cacheModeCA = 0, maxDynamicSharedSizeBytes = 0, preferredShmemCarveout = -1
  end type

  integer(8) :: default_stream = 0

  interface
#define PLAIN(routine, symbol) integer(4) function routine() bind(c, name=symbol); end function
    PLAIN(cudaDeviceSynchronize, "hipDeviceSynchronize")
    PLAIN(cudaDeviceReset, "hipDeviceReset")
    PLAIN(cudaGetLastError, "hipGetLastError")
    PLAIN(cudaPeekAtLastError, "hipPeekAtLastError")
#define SETTING(routine, symbol, what) integer(4) function routine(x) bind(c, name=symbol); import; what :: x; end function
    SETTING(cudaGetDeviceCount, "hipGetDeviceCount", integer(4))
    SETTING(cudaGetDevice, "hipGetDevice", integer(4))
    SETTING(cudaDriverGetVersion, "hipDriverGetVersion", integer(4))
    SETTING(cudaRuntimeGetVersion, "hipRuntimeGetVersion", integer(4))
    SETTING(cudaStreamCreate, "hipStreamCreate", integer(8))
    SETTING(cudaEventCreate, "hipEventCreate", type(cudaEvent))
#define TAKING(routine, symbol, what) integer(4) function routine(x) bind(c, name=symbol); import; what, value :: x; end function
    TAKING(cudaSetDevice, "hipSetDevice", integer(4))
    TAKING(cudaEventSynchronize, "hipEventSynchronize", type(cudaEvent))
    TAKING(cudaEventQuery, "hipEventQuery", type(cudaEvent))
    TAKING(cudaEventDestroy, "hipEventDestroy", type(cudaEvent))
    TAKING(stream_wait, "hipStreamSynchronize", integer(8))
    TAKING(stream_query, "hipStreamQuery", integer(8))
    TAKING(stream_destroy, "hipStreamDestroy", integer(8))
    integer(4) function cudaEventCreateWithFlags(event, flags) bind(c, name="hipEventCreateWithFlags")
      import
      type(cudaEvent) :: event
      integer(4), value :: flags
    end function
    integer(4) function cudaEventElapsedTime(time, start, end) bind(c, name="hipEventElapsedTime")
      import
      real(4) :: time
      type(cudaEvent), value :: start, end
    end function
    integer(4) function event_record(event, stream) bind(c, name="hipEventRecord")
      integer(8), value :: event, stream
    end function
    integer(4) function stream_wait_event(stream, event, flags) bind(c, name="hipStreamWaitEvent")
      integer(8), value :: stream, event
      integer(4), value :: flags
    end function
    subroutine error_text(code, text, length) bind(c, name="haloscope_error_text")
      integer(4), value :: code, length
      character :: text(*)
    end subroutine
    integer(4) function cudaStreamCreateWithFlags(stream, flags) bind(c, name="hipStreamCreateWithFlags")
      integer(8) :: stream
      integer(4), value :: flags
    end function
    integer(4) function cudaMemGetInfo(free, total) bind(c, name="hipMemGetInfo")
      integer(8) :: free, total
    end function
    integer(4) function describe(device, name, bytes, units) bind(c, name="haloscope_describe")
      integer(4), value :: device
      character :: name(256)
      integer(8) :: bytes
      integer(4) :: units
    end function
    integer(4) function kernel_sizes(kernel, shared, constant) bind(c, name="haloscope_kernel_sizes")
      integer(8), value :: kernel
      integer(8) :: shared, constant
    end function

    ! Counts are in elements. An element stands for the array from there on.
#define ANY type(*), dimension(..)
    integer(4) function cudaMemcpy(dst, src, count, kdir) bind(c, name="haloscope_copy")
      ANY :: dst, src, count
      ANY, optional :: kdir
    end function
    integer(4) function cudaMemcpyAsync(dst, src, count, kdir, stream) bind(c, name="haloscope_copy_async")
      ANY :: dst, src, count
      ANY, optional :: kdir, stream
    end function
    integer(4) function cudaMemcpyPeer(dst, ddev, src, sdev, count) bind(c, name="haloscope_copy_peer")
      ANY :: dst, ddev, src, sdev, count
    end function
    integer(4) function cudaMemcpy2D(dst, dpitch, src, spitch, width, height, kdir) bind(c, name="haloscope_copy_2d")
      ANY :: dst, dpitch, src, spitch, width, height
      ANY, optional :: kdir
    end function
    integer(4) function cudaMemcpy2DAsync(dst, dpitch, src, spitch, width, height, kdir, stream) &
        bind(c, name="haloscope_copy_2d_async")
      ANY :: dst, dpitch, src, spitch, width, height
      ANY, optional :: kdir, stream
    end function
    integer(4) function cudaMemset(devptr, value, count) bind(c, name="haloscope_fill")
      ANY :: devptr, value, count
    end function
  end interface

  interface cudaforSetDefaultStream
    module procedure set_default, set_for
  end interface
contains
#define ON_STREAM(name, action) integer function name(stream); class(*), optional :: stream; name = action(whole(stream)); end function
  ON_STREAM(cudaStreamSynchronize, stream_wait)
  ON_STREAM(cudaStreamQuery, stream_query)
  ON_STREAM(cudaStreamDestroy, stream_destroy)

  integer function cudaThreadSynchronize()
    cudaThreadSynchronize = cudaDeviceSynchronize()
  end function

  integer function cudaEventRecord(event, stream)
    type(cudaEvent) :: event
    class(*), optional :: stream
    cudaEventRecord = event_record(event%handle, whole(stream))
  end function

  integer function cudaStreamWaitEvent(stream, event, flags)
    class(*) :: stream, flags
    type(cudaEvent) :: event
    cudaStreamWaitEvent = stream_wait_event(whole(stream), event%handle, int(whole(flags), 4))
  end function

  function cudaGetErrorString(errcode) result(text)
    integer(4) :: errcode
    character(256) :: text
    call error_text(errcode, text, len(text))
  end function

  integer function cudaGetDeviceProperties(prop, devnum) result(status)
    type(cudaDeviceProp) :: prop
    integer(4) :: devnum
    prop = cudaDeviceProp(pciBusID=devnum + 1)
    status = describe(devnum, prop%name, prop%totalGlobalMem, prop%multiProcessorCount)
  end function

  integer function set_default(stream) result(status)
    class(*) :: stream
    default_stream = whole(stream)
    status = cudaSuccess
  end function

  integer(8) function cudaforGetDefaultStream(devptr)
    ANY, optional :: devptr
    cudaforGetDefaultStream = default_stream
  end function

  ! All devices use one memory, so each is the peer of the others.
  integer function cudaDeviceCanAccessPeer(canAccessPeer, device, peerDevice) result(status)
    integer(4) :: canAccessPeer, device, peerDevice
    canAccessPeer = merge(0, 1, device == peerDevice)
    status = cudaSuccess
  end function

  integer function cudaFuncSetAttribute(func, attribute, value) result(status)
    external :: func
    integer(4) :: attribute, value
    status = merge(invalid_value, cudaSuccess, value > SHARED_BYTES)
  end function

  integer function cudaFuncGetAttributes(attr, func) result(status)
    type(cudaFuncAttributes), intent(out) :: attr
    external :: func
    status = kernel_sizes(loc(func), attr%sharedSizeBytes, attr%constSizeBytes)
    attr%maxDynamicSharedSizeBytes = int(SHARED_BYTES - attr%sharedSizeBytes)
  end function

  integer function cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, &
                                                                 dynamicSMemSize) result(status)
    integer(4) :: numBlocks
    external :: func
    class(*) :: blockSize, dynamicSMemSize
    type(cudaFuncAttributes) :: attr
    status = cudaFuncGetAttributes(attr, func)
    if (whole(blockSize) < 1) status = invalid_value
    numBlocks = int(min(32_8, 2 * MAX_THREADS / max(whole(blockSize), 1_8), &
                        SHARED_BYTES / max(attr%sharedSizeBytes + whole(dynamicSMemSize), 1_8)))
  end function

  ! These change how fast a real device is, and nothing that a program can see.
#define HINT(name, dummies, declared) integer function name dummies; declared; name = cudaSuccess; end function
  HINT(set_for, (devptr, stream), ANY :: devptr; class(*) :: stream)
  HINT(cudaDeviceEnablePeerAccess, (peerDevice, flags), class(*) :: peerDevice; class(*) :: flags)
  HINT(cudaDeviceDisablePeerAccess, (peerDevice), class(*) :: peerDevice)
  HINT(cudaDeviceSetCacheConfig, (cacheconfig), class(*) :: cacheconfig)
  HINT(cudaFuncSetCacheConfig, (func, cacheconfig), external :: func; class(*) :: cacheconfig)
  HINT(cudaMemPrefetchAsync, (devptr, count, device, stream), ANY :: devptr; class(*) :: count; class(*) :: device; class(*) :: stream)
  HINT(cudaProfilerStart, (), continue)
  HINT(cudaProfilerStop, (), continue)
end module

module cudafor
  use, intrinsic :: iso_c_binding
  use haloscope_runtime
  use haloscope_grid, only: dim3
  use haloscope_integer4, only: cudaMalloc, cudaFree
  use haloscope_integer8, only: cudaMalloc, cudaFree
  use haloscope_real4, only: cudaMalloc, cudaFree
  use haloscope_real8, only: cudaMalloc, cudaFree
end module
