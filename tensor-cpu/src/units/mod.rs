//! A processor's special multipliers, for 8-bit integers and for `bf16`.
//!
//! They all read *words*: 32 bits that hold four bytes or two `bf16`s, which are neighbours along the inner dimension. A
//! *dot product* adds the products of two words to each lane of a vector. A *matrix unit* multiplies matrices of words.

#[cfg(target_arch = "x86_64")]
mod amx;
#[cfg(target_arch = "aarch64")]
mod arm;
mod matrix;
#[cfg(all(test, target_arch = "x86_64"))]
mod model;
pub(crate) mod pairs;
#[cfg(target_arch = "x86_64")]
mod tiles;

pub(crate) use self::matrix::{Job, MAX_STEP, Matrix, Session, Terms};
pub(crate) use self::pairs::{PairDot, Pairs};
use crate::simd::Isa;

/// The units that a device uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Units {
    /// Whether it has the dot product of bytes: VNNI, or Arm's `sdot`.
    pub byte_dot: bool,
    pub pair_dot: Option<PairDot>,
    /// It takes bytes, and `bf16` too if there is a `pair_dot`. There is a `byte_dot` whenever there is this.
    pub matrix: Option<Matrix>,
}

/// One of the processor's units, by name, and the reason if it is left idle.
pub(crate) type Finding = (&'static str, Option<&'static str>);

const CAPPED: &str = "the instruction set is capped";

impl Units {
    /// The units that are worth using with `isa`, and all that were found. If it `is_capped`, no matrix unit is used.
    #[cfg(target_arch = "x86_64")]
    pub fn find(isa: Isa, is_capped: bool) -> (Self, Vec<Finding>) {
        use std::arch::is_x86_feature_detected as has;
        let unless_set = |wanted: Isa| match isa {
            _ if isa == wanted => None,
            _ if isa > wanted => Some("AVX-512 is wider"),
            _ => Some(CAPPED),
        };
        let has_vector_path = isa == Isa::Avx512 && has!("avx512vnni") && has!("avx512bf16");
        let amx = amx::is_present().then(|| if is_capped || !has_vector_path { Some(CAPPED) } else { amx::fault() });
        // AMD's cores multiply pairs at twice their rate in `f32`. Sapphire Rapids does at half, so on Intel's the
        // instruction serves only the products that have too few rows for AMX, which wait for memory anyway.
        let is_slow = amx != Some(None) && !is_amd();
        let pairs = unless_set(Isa::Avx512).or(is_slow.then_some("f32 is as quick on this processor"));
        let found = [
            has!("avxvnni").then_some(("avx-vnni", unless_set(Isa::Avx2))),
            has!("avx512vnni").then_some(("avx512-vnni", unless_set(Isa::Avx512))),
            has!("avx512bf16").then_some(("avx512-bf16", pairs)),
            amx.map(|fault| ("amx", fault)),
        ];
        let [narrow_bytes, wide_bytes, pairs, tiles] = found.map(|unit| matches!(unit, Some((_, None))));
        let (pair_dot, matrix) = (pairs.then_some(PairDot::Avx512), tiles.then_some(Matrix::Amx));
        (Self { byte_dot: narrow_bytes || wide_bytes, pair_dot, matrix }, found.into_iter().flatten().collect())
    }

    #[cfg(target_arch = "aarch64")]
    pub fn find(_: Isa, is_capped: bool) -> (Self, Vec<Finding>) {
        use std::arch::is_aarch64_feature_detected as has;
        // Apple's cores give these instructions no more multiplications in a cycle than the older ones.
        let slow = cfg!(target_vendor = "apple").then_some("older instructions are as quick on this processor");
        let found = [
            has!("dotprod").then_some(("dotprod", None)),
            has!("bf16").then_some(("bf16", slow)),
            (has!("i8mm") && has!("dotprod")).then_some(("i8mm", slow.or(is_capped.then_some(CAPPED)))),
        ];
        let [byte_dot, pairs, tiles] = found.map(|unit| matches!(unit, Some((_, None))));
        let (pair_dot, matrix) = (pairs.then_some(PairDot::Neon), tiles.then_some(Matrix::Arm));
        (Self { byte_dot, pair_dot, matrix }, found.into_iter().flatten().collect())
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn find(_: Isa, _: bool) -> (Self, Vec<Finding>) {
        let _ = CAPPED;
        Default::default()
    }

    /// About how many times as fast as in `f32` a large product is in `bf16`.
    pub fn bf16_speed(self) -> usize {
        match (self.pair_dot, self.matrix) {
            (None, _) => 1,
            (Some(_), None) => 2,
            (Some(_), Some(matrix)) => matrix.bf16_speed(),
        }
    }

    /// The words that a row of so many is padded to.
    pub fn padded(self, words: usize) -> usize {
        if self.matrix.is_some() { words.next_multiple_of(matrix::step(words)) } else { words }
    }
}

#[cfg(target_arch = "x86_64")]
fn is_amd() -> bool {
    let vendor = std::arch::x86_64::__cpuid(0);
    [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).as_flattened() == b"AuthenticAMD"
}
