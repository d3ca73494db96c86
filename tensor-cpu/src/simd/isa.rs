//! Which instruction set the kernels run on.

/// An instruction set that this processor has. Values come only from [`Isa::available`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Isa {
    /// NEON on AArch64, SIMD on WebAssembly, and elsewhere code that is left to the compiler to vectorise.
    Baseline,
    /// Portable code with the lane count and tile shapes of AVX-512, so that any machine can test those shapes.
    #[cfg(all(test, target_arch = "x86_64"))]
    Wide,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// The instruction sets that this processor runs, slowest first.
    pub fn available() -> Vec<Self> {
        #[allow(unused_mut)]
        let mut sets = vec![Self::Baseline];
        #[cfg(all(test, target_arch = "x86_64"))]
        sets.push(Self::Wide);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                sets.push(Self::Avx2);
                if has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl") {
                    sets.push(Self::Avx512);
                }
            }
        }
        sets
    }

    /// The fastest available set, going no further than the one called `cap`.
    pub fn best(cap: Option<&str>) -> Self {
        let sets = Self::available();
        let capped = sets.iter().find(|set| cap.is_some_and(|cap| cap.eq_ignore_ascii_case(set.name())));
        *capped.or(sets.last()).unwrap_or(&Self::Baseline)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline if cfg!(target_arch = "aarch64") => "neon",
            Self::Baseline if cfg!(target_arch = "wasm32") => "simd128",
            Self::Baseline => "portable",
            #[cfg(all(test, target_arch = "x86_64"))]
            Self::Wide => "wide",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "avx512",
        }
    }

    /// [`Vector::LANES`](super::Vector::LANES) of this set.
    pub fn lanes(self) -> usize {
        super::dispatch!(self, V => <V as super::Vector>::LANES)
    }

    /// [`Vector::PANEL`](super::Vector::PANEL) of this set.
    pub fn panel(self) -> usize {
        super::dispatch!(self, V => <V as super::Vector>::PANEL)
    }
}
