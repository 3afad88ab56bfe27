//! Choosing, at run time, the code that suits the host's vector unit.

/// The action `$portable`, compiled for the widest vectors that the host has. It must be
/// `#[inline(always)]`. Both versions come from one source, so they give the same bits.
///
/// It is [`Checked`](super::step::Checked), or after `infallible` a [`Compute`](super::step::Compute).
macro_rules! vectorised {
    (infallible $portable:expr) => {
        $crate::cpu::host::with_avx2!(|file, step| -> () { $portable(file, step) })
            .unwrap_or($portable)
    };
    ($portable:expr) => {
        $crate::cpu::host::with_avx2!(|file, step| $portable(file, step)).unwrap_or($portable)
    };
}
pub(super) use vectorised;

/// An action whose body may use AVX2, if the host has that.
macro_rules! with_avx2 {
    (|$file:ident, $step:ident| -> $result:ty $body:block) => {{
        use $crate::cpu::file::File;
        use $crate::cpu::step::Step;
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2")]
        fn wide($file: &mut File, $step: &Step) -> $result $body
        #[cfg(target_arch = "x86_64")]
        #[expect(unsafe_code, reason = "the only way to call code for an optional CPU feature")]
        fn enter(file: &mut File, step: &Step) -> $result {
            // SAFETY: this function is handed out only below, once AVX2 has been detected.
            unsafe { wide(file, step) }
        }
        #[cfg(target_arch = "x86_64")]
        let version = is_x86_feature_detected!("avx2").then_some(enter as fn(&mut File, &Step) -> $result);
        #[cfg(not(target_arch = "x86_64"))]
        let version = None::<fn(&mut File, &Step) -> $result>;
        version
    }};
    (|$file:ident, $step:ident| $body:expr) => {
        $crate::cpu::host::with_avx2!(|$file, $step| -> Result<(), $crate::cpu::step::Unknown> { $body })
    };
}
pub(super) use with_avx2;
