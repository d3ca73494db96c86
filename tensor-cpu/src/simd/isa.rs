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

    /// The fastest available set, going no further than the one called `cap`. `None` if no set has that name.
    pub fn best(cap: Option<&str>) -> Option<Self> {
        /// Every name, with its place among the sets of its architecture.
        const LEVELS: [(&str, usize); 5] = [("portable", 0), ("neon", 0), ("simd128", 0), ("avx2", 1), ("avx512", 2)];
        let level = |name: &str| LEVELS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, level)| level);
        let most = cap.map_or(Some(usize::MAX), level)?;
        Self::available().into_iter().rfind(|set| level(set.name()).is_some_and(|own| own <= most))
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
