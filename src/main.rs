//! The `berth` binary.

/// Decoding requests is mostly small allocations, and mimalloc hands freed memory back after a relist.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    berth::cli::main()
}
