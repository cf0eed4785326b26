fn main() -> std::process::ExitCode {
    kubectl_operand::ui::cli::main()
}
