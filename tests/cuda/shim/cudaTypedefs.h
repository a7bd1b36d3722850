// The types of the driver's functions for a thread's context.
#pragma once

using CUcontext = struct CUctx_st*;
using PFN_cuCtxGetCurrent_v4000 = int (*)(CUcontext* context);
using PFN_cuCtxSetCurrent_v4000 = int (*)(CUcontext context);
