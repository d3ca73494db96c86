//! The CPU backend, as users get it, against core's test kit.

#[test]
fn every_op_agrees_with_the_host() {
    tensor_core::kit::check(&tensor_cpu::device());
}
