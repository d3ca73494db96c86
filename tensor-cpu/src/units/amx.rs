//! Intel's Advanced Matrix Extensions. Stable Rust has no intrinsics for them, and the compiler never uses a tile itself.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::LazyLock;

use super::matrix::{Matrix, Session, Terms};
use super::tiles::{Shape, Tiles, is_right};

/// Whether the processor has tiles that multiply bytes and `bf16`.
pub(super) fn is_present() -> bool {
    /// AMX-BF16, AMX-TILE and AMX-INT8, in EDX of leaf 7.
    const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    // In a virtual machine, each `cpuid` is a call to the hypervisor.
    static IS_PRESENT: LazyLock<bool> =
        LazyLock::new(|| __cpuid(0).eax >= 7 && __cpuid_count(7, 0).edx & FEATURES == FEATURES);
    *IS_PRESENT
}

/// Why this process cannot use the tiles that [are present](is_present), if it cannot. The first call finds out.
pub(super) fn fault() -> Option<&'static str> {
    static FAULT: LazyLock<Option<&str>> = LazyLock::new(|| {
        if !is_present() || !is_permitted() {
            return Some("the system does not allow it");
        }
        // SAFETY: the check's jobs are valid, and the process may use the tiles.
        let passes = is_right(|job| unsafe { Session::new(Matrix::Amx).multiply(job) });
        (!passes).then_some("it gave wrong sums when checked")
    });
    *FAULT
}

/// Asks Linux to let all threads of this process, and its forks, use tiles. Until then their first use is a fault.
#[cfg(target_os = "linux")]
fn is_permitted() -> bool {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: the call takes two numbers, and touches no memory.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn is_permitted() -> bool {
    false
}

/// Gives this thread's tiles their shapes.
///
/// # Safety
/// The process must be permitted to use tiles.
pub(super) unsafe fn configure(shape: Shape) {
    let config = shape.config();
    // SAFETY: the instruction reads the 64 bytes of the configuration.
    unsafe { asm!("ldtilecfg [{}]", in(reg) &config, options(readonly, nostack, preserves_flags)) }
}

/// Returns this thread's tiles to their first state.
///
/// # Safety
/// The process must be permitted to use tiles.
pub(super) unsafe fn release() {
    // SAFETY: the instruction touches only the tiles.
    unsafe { asm!("tilerelease", options(nomem, nostack, preserves_flags)) }
}

/// The real instructions. None is `pure`, so the compiler keeps them all, and in order.
pub(super) struct Amx;

impl Tiles for Amx {
    #[inline(always)]
    unsafe fn zero<const TILE: usize>(&mut self) {
        // SAFETY: the instruction touches only the tile.
        unsafe { asm!("tilezero tmm{}", const TILE, options(nomem, nostack, preserves_flags)) }
    }

    #[inline(always)]
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: isize) {
        // SAFETY: the instruction reads the rows of the tile's shape.
        unsafe {
            asm!(
                "tileloadd tmm{}, [{} + {} * 1]",
                const TILE, in(reg) from, in(reg) stride,
                options(readonly, nostack, preserves_flags),
            )
        }
    }

    #[inline(always)]
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, stride: isize) {
        // SAFETY: the instruction writes the rows of the tile's shape.
        unsafe {
            asm!(
                "tilestored [{} + {} * 1], tmm{}",
                in(reg) to, in(reg) stride, const TILE,
                options(nostack, preserves_flags),
            )
        }
    }

    #[inline(always)]
    unsafe fn add_product<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, terms: Terms) {
        macro_rules! product {
            ($name:literal) => {
                asm!(
                    concat!($name, " tmm{}, tmm{}, tmm{}"),
                    const SUMS, const LEFT, const RIGHT,
                    options(nomem, nostack, preserves_flags),
                )
            };
        }
        // SAFETY: the instructions touch only the tiles, whose shapes fit.
        unsafe {
            match terms {
                Terms::UnsignedBytes => product!("tdpbusd"),
                Terms::SignedBytes => product!("tdpbssd"),
                Terms::Pairs => product!("tdpbf16ps"),
            }
        }
    }
}
