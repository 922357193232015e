//! CUDA graphs that are captured from one stream. One handle serves a graph and its executable.

use std::ffi::c_uint;

use cudarc::driver::sys::CUresult::{self, *};

use crate::state::{Handle, in_current, new_handle, require};

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: Handle, _mode: c_uint) -> CUresult {
    in_current(|context| {
        require(stream != 0, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        let earlier = context.stream(stream)?.captured.replace(Vec::new());
        require(earlier.is_none(), CUDA_ERROR_ILLEGAL_STATE)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamIsCapturing(stream: Handle, capture: &mut c_uint) -> CUresult {
    in_current(|context| context.stream(stream).map(|it| *capture = it.captured.is_some().into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamEndCapture(stream: Handle, graph: &mut Handle) -> CUresult {
    in_current(|context| {
        let work = context.stream(stream)?.captured.take().ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        *graph = new_handle();
        context.graphs.insert(*graph, work);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(
    executable: &mut Handle,
    graph: Handle,
    _flags: u64,
) -> CUresult {
    *executable = graph;
    in_current(|context| require(context.graphs.contains_key(&graph), CUDA_ERROR_INVALID_VALUE))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> CUresult {
    in_current(|context| {
        let work = context.graphs.get(&executable).ok_or(CUDA_ERROR_INVALID_VALUE)?.clone();
        work.into_iter().try_for_each(|work| context.enqueue(stream, work))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(_executable: Handle) -> CUresult {
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> CUresult {
    in_current(|context| context.graphs.remove(&graph).map(drop).ok_or(CUDA_ERROR_INVALID_VALUE))
}
