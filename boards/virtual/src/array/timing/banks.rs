//! Who uses each half of a core tile's four banks, in each cycle.
//!
//! Units do not run in step, so they book cycles here. Whoever comes second finds the conflict.

/// How many cycles of bookings are kept.
const WINDOW: u64 = 1 << 13;

#[derive(Clone, Copy, Default)]
struct Booking {
    /// Which lap of the window it belongs to.
    lap: u16,
    /// A bit for each half.
    by_cores: u8,
    by_dma: u8,
}

#[derive(Default)]
pub(super) struct Banks {
    /// Empty until the first access.
    cycles: Vec<Booking>,
    /// Bit n: the next conflict with a DMA channel on half n goes to the core.
    core_wins: u8,
}

/// The halves that `bytes` at `offset` lie in, for a memory of `size` bytes.
#[inline]
pub(super) fn halves(offset: u32, bytes: u32, size: u32, width: u32) -> u8 {
    let within = if bytes > width { 3 } else { 1 << (offset >> width.trailing_zeros() & 1) };
    within << (2 * (offset >> (size.trailing_zeros() - 2) & 3))
}

impl Banks {
    #[inline]
    fn at(&mut self, cycle: u64) -> &mut Booking {
        if self.cycles.is_empty() {
            self.cycles.resize(WINDOW as usize, Booking::default());
        }
        let (booking, lap) = (&mut self.cycles[(cycle % WINDOW) as usize], (cycle / WINDOW) as u16);
        if booking.lap != lap {
            *booking = Booking { lap, ..Booking::default() };
        }
        booking
    }

    /// Books a core's access at `cycle` or later, and gives the cycles that it waits.
    #[inline]
    pub(super) fn book_core(&mut self, cycle: u64, halves: u8) -> u64 {
        let mut wait = 0;
        loop {
            let core_wins = self.core_wins;
            let booking = self.at(cycle + wait);
            let contested = booking.by_dma & halves;
            if booking.by_cores & halves == 0 && contested & !core_wins == 0 {
                booking.by_cores |= halves;
                if contested != 0 {
                    self.core_wins &= !contested;
                    self.book_dma(cycle + wait + 1, contested);
                }
                return wait;
            }
            self.core_wins |= contested;
            wait += 1;
        }
    }

    /// A channel has cycles to spare between its accesses, so a conflict costs it nothing.
    #[inline]
    pub(super) fn book_dma(&mut self, cycle: u64, halves: u8) {
        self.at(cycle).by_dma |= halves;
    }
}
