//! The mutex behind pools and rings: it sleeps where there is a scheduler and spins elsewhere.

use core::ops::DerefMut;

#[cfg(not(any(test, feature = "std")))]
use spin::mutex::SpinMutex as Mutex;
#[cfg(any(test, feature = "std"))]
use std::sync::Mutex;

#[derive(Debug, Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        let guard = self.0.lock();
        // Every update leaves the state whole, so another thread's panic harms nothing here.
        #[cfg(any(test, feature = "std"))]
        let guard = guard.unwrap_or_else(|poisoned| poisoned.into_inner());
        guard
    }
}
