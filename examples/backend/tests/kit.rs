//! The backend against `Host`.

#[test]
fn every_op_agrees_with_the_host() {
    tensor_core::kit::check(&toy_backend::device());
}
