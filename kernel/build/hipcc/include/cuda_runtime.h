/* CUDA on Haloscope's virtual GPU. */
#pragma once
#include <cuda_runtime_api.h>
#include <hip/hip_runtime.h>
