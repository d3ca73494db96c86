//! The integer vector that the quantised kernels are written over, and the choice of its instructions.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
mod portable;
#[cfg(target_arch = "wasm32")]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub(super) use self::arm::Arm;
#[cfg(all(test, target_arch = "x86_64"))]
pub(super) use self::portable::Plain;
#[cfg(target_arch = "x86_64")]
pub(super) use self::x86::{Ymm, Zmm};
use crate::runtime::Machine;
use crate::simd::Vector;
use crate::units::{Session, Units};

/// The lanes that go with [`Isa::Baseline`].
#[cfg(target_arch = "aarch64")]
pub(super) type Baseline = Arm<false>;
#[cfg(target_arch = "wasm32")]
pub(super) type Baseline = wasm::Wasm;
#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
pub(super) type Baseline = portable::Plain<4, 2>;

/// A register of 32-bit lanes, each an `i32` or four bytes. As with [`Vector`], an implementation may only be named
/// by [`dispatch!`], which is what makes it safe to call.
pub(super) trait Lanes: Copy + 'static {
    /// The float vector with as many lanes.
    type Float: Vector;
    /// Whether partial sums are two 16-bit halves to a lane, which the caller must keep from overflowing.
    const NARROW: bool;
    /// What [`Lanes::biased`] takes from each byte.
    const BIAS: i32 = 0;

    /// Runs `body`, which must be `#[inline(always)]`, with these instructions enabled.
    fn enter<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: i32) -> Self;
    /// # Safety
    /// `from` must have an element for each lane. It need not be aligned.
    unsafe fn load(from: *const i32) -> Self;
    /// # Safety
    /// `to` must have room for an element for each lane.
    unsafe fn store(self, to: *mut i32);
    /// Loads a byte into each lane, as unsigned.
    ///
    /// # Safety
    /// `from` must have a byte for each lane.
    unsafe fn load_bytes(from: *const u8) -> Self;
    /// Stores the low byte of each lane.
    ///
    /// # Safety
    /// `to` must have room for a byte for each lane.
    unsafe fn store_bytes(self, to: *mut u8);
    fn from_bits(floats: Self::Float) -> Self;
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    /// Shifts each lane right, filling with zeros.
    fn shift(self, bits: u32) -> Self;
    fn to_floats(self) -> Self::Float;

    /// Adds the products of the bytes of each lane to these partial sums. If [`Lanes::NARROW`], the first two
    /// products go to one half and the last two to the other. Unsigned bytes over 127 must be [`Lanes::biased`].
    fn dot(self, unsigned: Self, signed: Self) -> Self;
    /// The same, where no unsigned byte is over 127.
    #[inline(always)]
    fn seven_bit_dot(self, unsigned: Self, signed: Self) -> Self {
        self.dot(unsigned, signed)
    }
    /// Partial sums as `i32` lanes.
    fn widen(self) -> Self;

    /// The even and the odd bytes, each widened to the 16-bit half that it lies in.
    #[inline(always)]
    fn unsigned_halves(self) -> [Self; 2] {
        let low_bytes = Self::splat(0x00ff_00ff);
        [self.and(low_bytes), self.shift(8).and(low_bytes)]
    }

    /// The same for signed bytes. Only [`Lanes::NARROW`] lanes have it.
    fn signed_halves(self) -> [Self; 2] {
        unreachable!("only narrow sums need wider operands")
    }

    /// The sum of the products of each lane's signed halves. Only [`Lanes::NARROW`] lanes have it.
    fn wide_dot(self, _other: Self) -> Self {
        unreachable!("only narrow sums need wider operands")
    }

    /// Unsigned bytes less [`Lanes::BIAS`], for instructions that multiply only signed ones.
    #[inline(always)]
    fn biased(self) -> Self {
        self
    }
}

/// The integer instructions that go with an [`Isa`](crate::simd::Isa) on this processor.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Unit {
    /// Whether partial sums are narrow; see [`Lanes::NARROW`].
    pub narrow: bool,
    pub lanes: usize,
    /// The columns of a packed panel.
    pub panel: usize,
    pub units: Units,
}

impl Unit {
    pub fn of(machine: &Machine) -> Self {
        let Machine { isa, units, .. } = *machine;
        let is_x86 = matches!(isa.name(), "avx2" | "avx512");
        Self { narrow: is_x86 && !units.byte_dot, lanes: isa.lanes(), panel: isa.panel(), units }
    }

    /// The matrix unit, if there is one and so many rows are enough for it. Its sums are those of the vectors.
    pub fn session(self, rows: usize) -> Option<Session> {
        /// Fewer rows wait for their weights either way, and would not repay setting up the tiles.
        const MIN_ROWS: usize = 8;
        self.units.matrix.filter(|_| rows >= MIN_ROWS).map(Session::new)
    }
}

/// Evaluates `$body` with `$lanes` naming the [`Lanes`] of `$isa` and `$unit`, and with their instructions enabled.
macro_rules! dispatch {
    ($isa:expr, $unit:expr, $lanes:ident => $body:expr) => {{
        use $crate::quant::lanes as l;
        match ($isa, $unit.units.byte_dot) {
            #[cfg(target_arch = "x86_64")]
            ($crate::simd::Isa::Avx512, true) => l::dispatch!(@as l::Zmm<true>, $lanes => $body),
            #[cfg(target_arch = "x86_64")]
            ($crate::simd::Isa::Avx512, false) => l::dispatch!(@as l::Zmm<false>, $lanes => $body),
            #[cfg(target_arch = "x86_64")]
            ($crate::simd::Isa::Avx2, true) => l::dispatch!(@as l::Ymm<true>, $lanes => $body),
            #[cfg(target_arch = "x86_64")]
            ($crate::simd::Isa::Avx2, false) => l::dispatch!(@as l::Ymm<false>, $lanes => $body),
            #[cfg(target_arch = "aarch64")]
            ($crate::simd::Isa::Baseline, true) => l::dispatch!(@as l::Arm<true>, $lanes => $body),
            ($crate::simd::Isa::Baseline, _) => l::dispatch!(@as l::Baseline, $lanes => $body),
            #[cfg(all(test, target_arch = "x86_64"))]
            ($crate::simd::Isa::Wide, _) => l::dispatch!(@as l::Plain<16, 4>, $lanes => $body),
        }
    }};
    (@as $type:ty, $lanes:ident => $body:expr) => {{
        type $lanes = $type;
        <$type as $crate::quant::lanes::Lanes>::enter(#[inline(always)] || $body)
    }};
}
pub(super) use dispatch;
