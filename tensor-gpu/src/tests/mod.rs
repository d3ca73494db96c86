//! Tests on the machine's adapter, which fail if it has none.

#[test]
fn passes_the_backend_kit() {
    tensor_core::kit::check(crate::Gpu::open(&crate::Options::default().cache(None)).unwrap().device());
}
