//! The `bashloop` program.

fn main() -> std::process::ExitCode {
    bashloop::cli::program::run_program()
}
