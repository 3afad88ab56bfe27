//! Choosing, at run time, the code that suits the host's vector unit.

/// Whether `AIE_PORTABLE` asks to do without the code for one kind of host.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
pub(super) fn is_portable() -> bool {
    static IS_PORTABLE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        std::env::var_os("AIE_PORTABLE").is_some_and(|value| value != "0" && !value.is_empty())
    });
    *IS_PORTABLE
}

/// Whether the host has AVX2 and FMA, and they may be used.
#[cfg(target_arch = "x86_64")]
pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && !is_portable()
}

/// As [`routine!`](super::chain::routine), compiled for the widest vectors that the host has.
///
/// The function must be `#[inline(always)]`. Both versions come from it, so they give the same bits.
macro_rules! vectorised {
    (access $access:expr) => {
        $crate::cpu::host::with_avx2!(|file, step, memories| $access(file, step, memories))
            .unwrap_or($crate::cpu::chain::routine!(access $access))
    };
    ($compute:expr) => {
        $crate::cpu::host::with_avx2!(|file, step| $compute(file, step))
            .unwrap_or($crate::cpu::chain::routine!($compute))
    };
}
pub(super) use vectorised;

/// A routine whose body may use AVX2 and FMA, if the host has those.
#[cfg(target_arch = "x86_64")]
macro_rules! with_avx2 {
    (|$file:ident, $step:ident| $body:expr) => {
        $crate::cpu::host::with_avx2!(|$file, $step, _memories| {
            $crate::cpu::chain::Outcome::record($body, $file)
        })
    };
    (|$file:ident, $step:ident, $memories:ident| $body:expr) => {{
        use $crate::array::Memories;
        use $crate::cpu::chain::{Position, Routine, Stopped};
        use $crate::cpu::file::File;
        #[inline]
        #[target_feature(enable = "avx2,fma")]
        fn perform(
            $file: &mut File,
            $step: &$crate::cpu::step::Step,
            $memories: &mut Memories,
        ) -> bool {
            $body
        }
        #[target_feature(enable = "avx2,fma")]
        fn wide<'a>(file: &mut File, at: Position<'a>, memories: &mut Memories) -> Stopped<'a> {
            at.go_on(perform(file, at.step(), memories), file, memories)
        }
        #[allow(unsafe_code, reason = "the only way to call code for an optional CPU feature")]
        fn detected() -> Option<Routine> {
            if !$crate::cpu::host::has_avx2() {
                return None;
            }
            // SAFETY: `wide` is safe but for its features, which have just been detected.
            Some(unsafe { Routine::with_features(wide) })
        }
        detected()
    }};
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! with_avx2 {
    ($($body:tt)*) => {
        None::<$crate::cpu::chain::Routine>
    };
}
pub(super) use with_avx2;
