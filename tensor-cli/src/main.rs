//! `tensor`: runs, times and inspects ONNX models.

fn main() -> std::process::ExitCode {
    tensor_cli::main(std::env::args_os())
}
