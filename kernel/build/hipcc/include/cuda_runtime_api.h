/* The host's side of CUDA, which is HIP's under other names. */
#pragma once
#include <hip/hip_runtime_api.h>

#define CUDART_VERSION 12000
#define CUDA_VERSION 12000
#define CUDART_CB

#define cudaError hipError_t
#define cudaDeviceProp hipDeviceProp_t
#define cudaDeviceAttr hipDeviceAttribute_t
#define cudaFuncCache hipFuncCache_t
#define cudaLimit hipLimit_t
#define cudaPointerAttributes hipPointerAttribute_t
#define cudaThreadSynchronize hipDeviceSynchronize
#define cudaThreadExit hipDeviceReset

#ifdef __cplusplus
extern "C" {
#endif
const char *cudaGetErrorName(hipError_t error);
const char *cudaGetErrorString(hipError_t error);
#ifdef __cplusplus
}
#endif
/* Keeps these two from being mapped. */
#define cudaGetErrorName cudaGetErrorName
#define cudaGetErrorString cudaGetErrorString

#include <hip/detail/cuda_names.h>
