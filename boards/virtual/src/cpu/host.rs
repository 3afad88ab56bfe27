//! Choosing, at run time, the code that suits the host's vector unit.

/// The [`Checked`](super::step::Checked) action `$portable`, compiled for the widest vectors that the
/// host has. It must be `#[inline(always)]`. Both versions come from one source, so they give the
/// same bits.
macro_rules! vectorised {
    ($portable:expr) => {{
        use $crate::cpu::step::Checked;
        #[cfg(target_arch = "x86_64")]
        let wide = $crate::cpu::host::with_avx2!(|file, step| $portable(file, step));
        #[cfg(not(target_arch = "x86_64"))]
        let wide: Option<Checked> = None;
        wide.unwrap_or($portable as Checked)
    }};
}
pub(super) use vectorised;

/// An action whose body may use AVX2, if the host has that.
#[cfg(target_arch = "x86_64")]
macro_rules! with_avx2 {
    (|$file:ident, $step:ident| $body:expr) => {{
        use $crate::cpu::file::File;
        use $crate::cpu::step::{Step, Unknown};
        #[target_feature(enable = "avx2")]
        fn wide($file: &mut File, $step: &Step) -> Result<(), Unknown> {
            $body
        }
        #[expect(unsafe_code, reason = "the only way to call code for an optional CPU feature")]
        fn enter(file: &mut File, step: &Step) -> Result<(), Unknown> {
            // SAFETY: this function is handed out only below, once AVX2 has been detected.
            unsafe { wide(file, step) }
        }
        is_x86_feature_detected!("avx2").then_some(enter as $crate::cpu::step::Checked)
    }};
}
#[cfg(target_arch = "x86_64")]
pub(super) use with_avx2;
