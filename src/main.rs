//! The `berth` binary.

#[global_allocator]
static ALLOCATOR: berth::allocator::Allocator = berth::allocator::Allocator;

fn main() -> std::process::ExitCode {
    berth::cli::main()
}
