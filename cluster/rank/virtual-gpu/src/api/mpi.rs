//! Answers for MPI when a program asks whether it takes device pointers: here every MPI does.
//!
//! MPI's wrappers link their own library last, so these are found first.

macro_rules! supported {
    ($($query:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $query() -> i32 {
            1
        }
    )*};
}

supported!(MPIX_Query_cuda_support, MPIX_Query_rocm_support, MPIX_Query_hip_support);
